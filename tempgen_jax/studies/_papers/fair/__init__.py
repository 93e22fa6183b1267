"""The study `fair`."""
