"""One fit on one core, by whichever tautnet is on the path. Prints JSON.

python -m benchmarks.one_fit RECORD SEED [TIME_LIMIT]
"""

import json
import resource
import sys
import time
import warnings

import numpy as np

import tautnet
from benchmarks.records import SPLITS, error, geometric_mean, periodic_error


def main(name, seed, limit=None):
    warnings.simplefilter("ignore", tautnet.TautnetWarning)
    split = SPLITS[name]
    train = split.training()
    tautnet.fit(train[0][:100], tautnet.StateSpace(2, 2), max_iter=2, jobs=1)  # loads the kernels
    began = time.process_time()
    model = tautnet.fit(train, seed=int(seed), time_limit=limit and float(limit), jobs=1).model
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def errors(one):
        tests = map(split.read, split.tests)
        if name == "mirror":
            return np.reshape([periodic_error(one, test) for test in tests], (3, -1)).mean(axis=1)
        return [geometric_mean(error(one, test, split.warmup)) for test in tests]

    figures = {"errors": list(errors(model)), "linear": list(errors(model.baseline))}
    print(json.dumps(figures | {"seconds": seconds, "megabytes": peak / 1e3, "model": repr(model)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
