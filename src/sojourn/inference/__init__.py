"""What is asked of a model, and the algorithms that go row by row."""
