"""Compile the card's kernels on a machine without one, as the engine would launch them.

    python tests/engine/compile_kernels.py 90 4 16 64

compiles for sm_90 all that chains of these sizes need. It prints a line of JSON for each kernel.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

os.environ.pop("TRITON_INTERPRET", None)

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from sojourn.engine.cuda.batches import Batch
from sojourn.engine.cuda.card import OPTIONS, Card
from sojourn.engine.cuda.moves import Moves
from sojourn.engine.cuda.semirings import LOG, MAX_PLUS, SCALED
from sojourn.engine.cuda.sweep import Job, Sweep
from sojourn.inference.problem import Rows
from sojourn.kernels.chain import Chain

SEEN = set()

# Triton asks its driver what to compile for. All else is as in a real launch.
triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", int(sys.argv[1]), 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)


class Compiler(Card):
    def launch(self, kernel, grid, *arguments, num_warps, **constants):
        if (key := (kernel.__name__, *constants.items())) in SEEN:
            return
        SEEN.add(key)
        made = kernel.warmup(*arguments, grid=grid, num_warps=num_warps, **constants, **OPTIONS)
        named = dict(zip(kernel.arg_names, arguments, strict=False))
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(made.asm["cubin"])
            file.flush()
            command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
            usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        specialised = [own.name for own in kernel.params if not (own.do_not_specialize or own.is_constexpr)]
        found = {
            "registers": int(re.search(r"REG:(\d+)", usage)[1]),
            "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
            "shared": made.metadata.shared,
            "float32": bool(re.search(r"\bf32\b|xf32", made.asm["ttir"])),
            "narrow offsets": narrow_products(made.asm["ttir"]),
            "specialised": [name for name in specialised if not torch.is_tensor(named[name])],
        }
        print(json.dumps({"kernel": kernel.__name__, **constants, "warps": num_warps, **found}), flush=True)


def narrow_products(ttir):
    """The 32-bit multiplications of two values that are known only at run time, which could overflow."""
    pairs = re.findall(r"arith\.muli (%\S+), (%\S+) : (?:i32|tensor<\S*xi32>)", ttir)
    constants = set(re.findall(r"(%\S+) = arith\.constant", ttir))
    return sum(constants.isdisjoint(pair) for pair in pairs)


def compile_for(size, varies):
    card, n_rows = Compiler(torch.device("cpu"), 1 << 30, divmod(int(sys.argv[1]), 10)), 3
    chain = Chain.complete(np.zeros(size), (lambda logs: logs) if varies else np.zeros((size, size)))
    batch = Batch(card, Rows(np.zeros((n_rows, 1)), np.array([n_rows]), []), slice(0, n_rows), stays=False)
    for semiring in (LOG, MAX_PLUS) if varies else (SCALED, LOG, MAX_PLUS):
        moves = Moves(card, chain, semiring.value, card.empty(n_rows, size * size) if varies else None)
        job = Job(maximises=bool(semiring == MAX_PLUS), backward=True, counts=bool(semiring != MAX_PLUS))
        sweep = Sweep(batch, job, moves, card.empty(n_rows, size), None, None)
        sweep._launch_forward(batch.chunk_spans, sweep.entries, sweep.exits, keeps=2)
        sweep._backward(batch.chunk_spans)
        if job.counts:
            sweep.counts_in_total()


for argument in sys.argv[2:]:  # a "v" after a size makes the weights vary
    compile_for(int(argument.removesuffix("v")), argument.endswith("v"))
