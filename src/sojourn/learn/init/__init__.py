"""The models from which runs begin."""
