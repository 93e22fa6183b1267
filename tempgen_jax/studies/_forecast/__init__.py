"""`forecast`: which forecaster is best on one recording, and what it says comes next."""
