"""`forecast`: which of naive, ridge and TCN forecasters is best on one recording."""
