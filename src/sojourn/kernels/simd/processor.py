"""What kernels need to know of the processor that Numba compiles for."""

from llvmlite import binding
from numba import config


def _has_avx512() -> bool:
    if config.CPU_FEATURES is not None:
        return "+avx512f" in config.CPU_FEATURES
    return bool(binding.get_host_cpu_features().get("avx512f"))


REGISTER = 8 if _has_avx512() else 4
"""The float64 values in a vector register. Arm has twice as many of half the size, so two count as one."""
