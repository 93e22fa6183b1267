"""The study `blocking`."""
