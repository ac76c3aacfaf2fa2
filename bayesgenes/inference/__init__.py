"""What one data set says about its genes: the public functions, and their settings."""
