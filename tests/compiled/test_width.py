import os
import subprocess
import sys

# Records of unequal length leave lanes partly filled.
FIT = """
import numpy as np, tautnet
from scipy.signal import lfilter
from tautnet.compiled.width import LANES

rng = np.random.default_rng(0)
u = rng.normal(size=700)
y = np.tanh(lfilter([0, 0.3], [1, -0.8], u))
record = tautnet.Record(u=u, y=y + 0.01 * rng.normal(size=700), dt=1)
network = tautnet.StateSpace(states=1, hidden=0, output_hidden=2)
model = tautnet.fit([record[:187], record[187:500]], network, jobs=1).model
print(LANES, np.std(model.simulate(tautnet.Record(u=u, dt=1))[500:, 0] - y[500:]))
"""


def test_a_fit_with_eight_lanes_finds_the_plant():
    """As on a processor with AVX-512. A linear model's error is 0.06."""
    environment = os.environ | {"TAUTNET_LANES": "8"}
    lanes, error = subprocess.check_output([sys.executable, "-c", FIT], env=environment).split()
    assert int(lanes) == 8
    assert float(error) < 0.005
