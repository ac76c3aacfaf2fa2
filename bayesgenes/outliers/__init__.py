"""Which points are dropped: calibrated Thompson tests, and where outliers come from."""
