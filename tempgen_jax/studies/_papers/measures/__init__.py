"""The study `measures`."""
