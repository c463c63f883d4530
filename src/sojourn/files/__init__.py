"""Tables and model files, read and written."""
