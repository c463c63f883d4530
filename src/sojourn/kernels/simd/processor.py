"""What kernels need to know of the processor that Numba compiles for."""

from llvmlite import binding
from numba import config


def has_feature(name: str) -> bool:
    if config.CPU_FEATURES is not None:
        return f"+{name}" in config.CPU_FEATURES
    return bool(binding.get_host_cpu_features().get(name))


REGISTER = 8 if has_feature("avx512f") else 4
"""The float64 values in a vector register. Arm has twice as many of half the size, so two count as one."""
