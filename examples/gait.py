"""Train a gait generator on walks at three speeds, export it as C, and run the compiled program.

The program changes its speed as it walks, and is pushed on the way. Needs a C compiler, ``cc``.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import tautnet

STEP = 0.02


def recorded(speed):
    """Hip and knee angles over six seconds of a made-up walk. Faster strides are longer too."""
    t = np.arange(0, 6, STEP)
    phase = 2 * np.pi * t * np.sqrt(speed) / 1.2
    hip = 8 + 20 * np.sqrt(speed) * np.cos(phase)
    knee = 24 - 19 * np.sin(phase) - 8 * speed * np.cos(2 * phase - 0.4)
    return tautnet.Record(
        t=t,
        u=np.full(len(t), speed),
        y=np.column_stack([hip, knee]),
        inputs=["speed"],
        outputs=["hip", "knee"],
        units={"speed": "m/s", "hip": "deg", "knee": "deg"},
    )


def walk(model):
    """Compile ``walk.c`` with the exported model, and return the rows that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "gait.c"), Path(folder, "walk")
        tautnet.to_c(model, source)
        sources = [Path(__file__).with_name("walk.c"), source]
        subprocess.run(
            ["cc", "-std=c99", "-O2", "-I", folder, *sources, "-o", program, "-lm"], check=True
        )
        return np.loadtxt(subprocess.check_output([program], text=True).splitlines())


def main():
    fit = tautnet.oscillator([recorded(speed) for speed in (0.6, 1.0, 1.4)], tolerance=0.02)
    print(fit.status)
    for leg in np.split(walk(fit.model), 3):
        speed, angles = leg[0, 0], leg[-300:, 1:]
        # A push or a change of speed shifts the phase, so compare each joint's range of motion.
        error = np.abs(np.ptp(angles, axis=0) - np.ptp(recorded(speed).y, axis=0)).max()
        print(f"at {speed} m/s, the ranges of motion are right to within {error:.2f} deg")
        assert error < 1.0


if __name__ == "__main__":
    main()
