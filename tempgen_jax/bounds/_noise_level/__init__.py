"""The variance that sets the rate of least squares on dependent data."""
