"""From a user's table to sequences, and back. Only the command line uses it."""
