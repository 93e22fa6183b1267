"""The reasons not to trust an effective sample size: a file for each test."""
