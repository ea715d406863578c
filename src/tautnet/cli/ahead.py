"""Compile the kernels that run a model, in a second process, while a first fit compiles its own."""

import subprocess
import sys
from contextlib import ExitStack, suppress


def start(stack: ExitStack) -> None:
    """The stack waits for the process. Should that fail, the fit compiles those kernels itself."""
    command, silent = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    with suppress(OSError):
        stack.enter_context(subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent))


def _run_a_model() -> None:
    import numpy as np

    from tautnet.models.steady import Plant
    from tautnet.models.trained import TrainedNetwork
    from tautnet.models.warmup import warmed_up
    from tautnet.networks.state_space import StateSpaceNetwork
    from tautnet.trajectory.grid import Timing

    network, zeros = StateSpaceNetwork(1, 1, 1), np.zeros((2, 1))
    member = TrainedNetwork.trained(network, np.zeros(network.size), 1.0, zeros, np.ones(1))
    Plant(network, member.weights, 0).at(zeros, zeros)
    timing, t = Timing("euler", 1.0), np.arange(2.0)
    member.run(timing, t, zeros)
    warmed_up(member, timing, t, zeros, zeros + 1)


if __name__ == "__main__":
    _run_a_model()
