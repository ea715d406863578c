"""``tautnet demo``."""

import time
from pathlib import Path

from tautnet.cli.console import progress
from tautnet.cli.summary import summarize


def demo(*, out: Path = Path("tautnet-demo")) -> None:
    """Fit a simulated spring that stiffens, and leave the records, the model and a plot.

    Args:
        out: The folder to write to.
    """
    from matplotlib.figure import Figure

    import tautnet
    from tautnet.data.writing import atomic_output, write_csv
    from tautnet.identify.demo_plant import spring_record

    began = time.perf_counter()
    out.mkdir(parents=True, exist_ok=True)
    train, test = spring_record(4000, seed=0), spring_record(1000, seed=1)
    for name, record in (("train.csv", train), ("test.csv", test)):
        signals = [("force [N]", record.u[:, 0]), ("position [m]", record.y[:, 0])]
        write_csv(out / name, [("t [s]", record.t), *signals])
    with progress("Fitting linear models") as say:
        result = tautnet.fit(train, tautnet.StateSpace(states=2, hidden=8), progress=say)
        result.model.save(out / "model.npz")
        # Both records start at rest, so the run needs no warm-up.
        error = result.model.score(test, warmup=0).nrmse[0]
        figure = Figure(figsize=(9, 3.2), layout="constrained")
        tautnet.plot(result.model, test[:400], warmup=0, axes=figure.subplots())
    with atomic_output(out / "plot.png") as scratch:
        figure.savefig(scratch, format="png", dpi=120)
    summarize(result, out / "model.npz", time.perf_counter() - began)
    print(f"\nOn a new record, the free run's error is {error:.2%} of the output's spread.")
    print(f"See {out / 'plot.png'}, or try:\n")
    print(f"  tautnet score {out / 'model.npz'} {out / 'test.csv'}")
    print(f"  tautnet report {out / 'model.npz'} {out / 'test.csv'} -o {out / 'report.html'}")
