"""Who computes. `base.Engine` is the interface."""
