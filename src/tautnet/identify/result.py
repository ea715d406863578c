"""What ``fit`` returns."""

from dataclasses import dataclass, field

from tautnet.arrays import Array
from tautnet.models.fit import Fit


@dataclass(frozen=True)
class Estimate:
    """A fitted parameter. The standard error of an undetermined one is infinite.

    ``low`` and ``high`` are the ends of a 95% interval, which keeps within its bounds.
    """

    value: float
    standard_error: float
    unit: str
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class RecordFit(Fit):
    """A ``Fit`` with more free-run errors, each per output.

    Attributes:
        linear_rmse: The linear model's error on the training records.
        held_out_rmse: The estimate of a free run's error on the next record, from samples that
            were held out while the candidates competed.
        linear_held_out_rmse: The same estimate for the linear model.
        single_held_out_rmse: For an ensemble, the same for the one network that ``ensemble=1``
            would give.
        earlier_held_out_rmse: After an update, the same for the old model.
    """

    linear_rmse: Array
    held_out_rmse: Array
    linear_held_out_rmse: Array
    single_held_out_rmse: Array | None = field(default=None, kw_only=True)
    earlier_held_out_rmse: Array | None = field(default=None, kw_only=True)
