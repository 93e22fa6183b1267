"""The study `rademacher`."""
