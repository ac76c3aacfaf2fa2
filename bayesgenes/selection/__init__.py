"""Scoring and choosing genes on one data set: the public functions, and their settings."""
