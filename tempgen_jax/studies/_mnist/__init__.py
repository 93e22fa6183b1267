"""The study `mnist`."""
