"""The public records, with their splits and the samples of their warm-ups."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import tautnet
from benchmarks.common import data_folder


class Split(NamedTuple):
    """Files under a common stem. The inputs are u* and the outputs y*."""

    stem: str
    train: tuple = ("train",)
    tests: tuple = ("test",)
    warmup: int = 50

    def read(self, part):
        path = data_folder() / f"{self.stem}{part}.csv"
        with path.open() as file:
            names = file.readline().strip().split(",")
        u, y = ([name for name in names if name[0] == letter] for letter in "uy")
        return tautnet.read_record(path, u, y)

    def training(self):
        return [self.read(part) for part in self.train]


def _mirror(part, count):
    return tuple(f"{part}_{mv}mV_{k + 1}" for mv in (100, 200, 300) for k in range(count))


_SILVERBOX = ("test_multisine", "test_arrow_full", "test_arrow_no_extrapolation")
SPLITS = {
    "silverbox": Split("sysid/silverbox_", tests=_SILVERBOX),
    "cascaded_tanks": Split("sysid/cascaded_tanks_"),
    "drives": Split("sysid/ced_", ("train_low", "train_high"), ("test_low", "test_high"), 10),
    "emps": Split("sysid/emps_", warmup=20),
    "wiener_hammerstein": Split("sysid/wiener_hammerstein_"),
    "bouc_wen": Split("sysid/boucwen_", tests=("test_multisine",)),
    "disk": Split("sysid/disk_"),
    "process_noise": Split(
        "sysid/whpn_", tuple(f"train_{k}" for k in (1, 2, 3, 4)), ("test_multisine", "test_sweep")
    ),
    "mirror": Split("mirror/", _mirror("train", 6), _mirror("test", 3)),
}
# For the logged plants.
WARMUP, HORIZONS = 30, (1, 10)


def plant_index():
    """A row for each logged plant, with its columns and its credit."""
    return pd.read_csv(data_folder() / "plants" / "index.csv", index_col="name")


def plant(name):
    """A logged plant's training and test records, with time in samples."""
    entry = plant_index().loc[name]
    for part, every in (("train", 1), ("test", entry.test_every)):
        table = pd.read_csv(data_folder() / "plants" / f"{name}_{part}.csv")[::every]
        table = table.rename(columns=lambda column: column.split(" [")[0])
        u, y = (table[names.split()].to_numpy(float) for names in (entry.inputs, entry.outputs))
        yield tautnet.Record(u=u, y=y, dt=1.0)


def error(model, record, warmup):
    """The free run's RMS error per output. A run that diverges counts as infinite."""
    try:
        return model.score(record, warmup).rmse
    except tautnet.TrainingError:
        return np.full(len(record.outputs), np.inf)


def periodic_error(model, record):
    """The mirror's protocol: run in on the period's last 1,000 inputs, and drop 100 rows."""
    run = model.simulate(tautnet.Record(u=np.vstack([record.u[-1000:], record.u]), dt=model.step))
    return np.sqrt(np.mean((run[1000:] - record.y)[100:] ** 2, axis=0))


def geometric_mean(values, axis=None):
    return np.exp(np.log(values).mean(axis=axis))
