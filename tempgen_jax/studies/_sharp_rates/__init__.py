"""The study `sharp-rates`."""
