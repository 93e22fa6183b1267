"""Columns from functions of a trial's weights, its initial weights and its training windows."""
