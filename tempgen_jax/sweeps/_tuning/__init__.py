"""Hyperparameter tuning: the settings to try, the race between them, and its result."""
