"""Predicting a continuous or survival outcome from an average of ridge regressions."""
