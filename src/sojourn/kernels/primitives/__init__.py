"""What kernels are built from. Code that one kernel file calls in another belongs here: see `compiling`."""
