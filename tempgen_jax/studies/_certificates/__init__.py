"""The study `certificates`."""
