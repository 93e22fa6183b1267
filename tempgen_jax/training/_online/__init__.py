"""Online learning with delayed feedback."""
