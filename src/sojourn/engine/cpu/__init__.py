"""The engine for the processor: vector lanes and threads."""
