"""Which robust estimator classifies best, and how much contamination each one bears."""
