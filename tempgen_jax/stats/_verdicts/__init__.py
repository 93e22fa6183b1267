"""Intervals over time, and which of several models may be the best."""
