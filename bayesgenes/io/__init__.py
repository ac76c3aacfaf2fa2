"""Reading files: one module for each format, and the steps that all formats share."""
