"""Learning: starting values, EM, restarts, and the result."""
