"""Intervals over seeds and time together, for tables of trials."""
