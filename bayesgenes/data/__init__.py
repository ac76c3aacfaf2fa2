"""Data: the checked matrix, readers, transforms and simulation."""
