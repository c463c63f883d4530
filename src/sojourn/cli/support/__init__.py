"""What one command needs, named after it."""
