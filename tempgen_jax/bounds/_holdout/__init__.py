"""Certificates from held-out losses, and how many losses one takes."""
