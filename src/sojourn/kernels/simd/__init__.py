"""What kernels are built from: vector lanes, semirings, layouts, and how they are compiled."""
