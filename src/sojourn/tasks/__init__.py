"""Applications, composed from the public API."""
