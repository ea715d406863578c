"""Run an FMU in FMPy, and compare it with the model that it came from: MODEL FMU."""

import sys

import fmpy
import numpy as np

import tautnet

model = tautnet.load(sys.argv[1])
u = np.repeat(np.random.default_rng(0).uniform(-0.5, 0.5, 20), 10)
fmu = fmpy.instantiate_fmu(fmpy.extract(sys.argv[2]), fmpy.read_model_description(sys.argv[2]))
fmu.setupExperiment()
fmu.enterInitializationMode()
fmu.exitInitializationMode()
found = []
for k, value in enumerate(u[:-1]):
    fmu.setReal([0], [value])
    fmu.doStep(k * model.step, model.step)
    found += fmu.getReal([1])
# An output is read under the last step's input, so rows where the input jumps are left out.
errors = (found - model.simulate(tautnet.Record(u=u, dt=model.step))[1:, 0])[np.diff(u) == 0]
print(f"On {fmpy.platform} the FMU is within {np.abs(errors).max():.1e} of simulate")
np.testing.assert_allclose(errors, 0, atol=1e-8)
