"""Checking the vectors that were guessed to cross cuts. They are (chunks, chain states), in logs."""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import brief_kernel

_AGREEMENT = 1e-12


@brief_kernel
def find_wrong(actual: Array, guessed: Array, senders: Array, step: int, wrong: Array) -> int:
    """List in `wrong` each chunk `sender + step` whose guess is not what its sender gave; return how many.

    A step of 1 sends predictions. They are compared relatively, as a state that is unlikely now may be needed
    later; but past an impossible row there is nothing to get right. A step of -1 sends smoothed
    probabilities. They are compared absolutely, as the backward pass never amplifies an error.
    """
    count = 0
    for sender in senders:
        differs, matters, is_broken = False, step < 0, False
        for state in range(actual.shape[1]):
            true, guess = actual[sender, state], guessed[sender + step, state]
            if true != guess:
                apart = abs(true - guess) if step > 0 else abs(math.exp(true) - math.exp(guess))
                differs |= not apart <= _AGREEMENT
            matters |= true > -math.inf
            is_broken |= step > 0 and math.isnan(true)
        if differs and matters and not is_broken:
            wrong[count] = sender + step
            count += 1
    return count
