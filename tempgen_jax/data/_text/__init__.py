"""Delimited text to a table: its separator, header, rows and footer."""
