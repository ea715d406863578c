"""How many numbers the trainer's vectors hold: 4, unless ``TAUTNET_LANES`` asks for 8.

Eight fill a register of AVX-512. But the sensitivities then outgrow the cache, and four folds leave
half the lanes idle. On an Ice Lake Xeon, fits took 1.7 times as long.
"""

import os

from tautnet.errors import require_choice

# LLVM splits a vector where registers are narrower, so either width runs on any processor.
_CHOSEN = os.environ.get("TAUTNET_LANES") or "4"
require_choice("TAUTNET_LANES", _CHOSEN, ("4", "8"))
LANES = int(_CHOSEN)
