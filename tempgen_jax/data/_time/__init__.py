"""Dates, clocks and even sampling."""
