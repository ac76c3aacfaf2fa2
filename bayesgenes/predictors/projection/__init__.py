"""Short lists of genes that imitate a larger model."""
