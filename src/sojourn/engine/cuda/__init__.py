"""The engine for an NVIDIA card: Triton kernels for the recursions, and PyTorch for the arrays."""
