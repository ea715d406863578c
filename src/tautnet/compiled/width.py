"""How many numbers a vector register holds. ``TAUTNET_LANES`` overrides the processor's own."""

import os

from llvmlite import binding

from tautnet.errors import require_choice

# LLVM splits a vector where registers are narrower, so either width runs on any processor.
_NATIVE = "8" if binding.get_host_cpu_features().get("avx512f") else "4"
_CHOSEN = os.environ.get("TAUTNET_LANES") or _NATIVE
require_choice("TAUTNET_LANES", _CHOSEN, ("4", "8"))
LANES = int(_CHOSEN)
