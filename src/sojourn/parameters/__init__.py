"""What every component derives from the declaration of its parameters."""
