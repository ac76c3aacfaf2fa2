"""The view of the training samples that everything learns from, and its sums."""
