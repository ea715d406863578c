"""``tautnet demo``."""

import time
from pathlib import Path

from tautnet.cli.console import progress
from tautnet.cli.files import save_model
from tautnet.cli.options import Force
from tautnet.cli.summary import summarize


def demo(*, out: Path = Path("tautnet-demo"), force: Force = False) -> None:
    """Fit a simulated spring that stiffens, and leave the records, the model and a plot.

    Args:
        out: The folder to write to.
    """
    from matplotlib.figure import Figure

    import tautnet
    from tautnet.data.names import for_shell
    from tautnet.data.outputs import Kind, results
    from tautnet.data.writing import atomic_output, check_output, write_csv
    from tautnet.identify.demo_plant import spring_record
    from tautnet.threads import count_jobs

    began = time.perf_counter()
    out.mkdir(parents=True, exist_ok=True)
    # An earlier demo is known by its records, so that a user's own model.npz is safe too.
    records = results(["force [N]"])._replace(name="a demo's record")
    others = Kind("a demo's file", lambda _: records.includes(out / "train.csv"))
    for name in ("train.csv", "test.csv", "model.npz", "plot.png"):
        check_output(out / name, kind=records if name.endswith("csv") else others, force=force)
    train, test = spring_record(4000, seed=0), spring_record(1000, seed=1)
    for name, record in (("train.csv", train), ("test.csv", test)):
        signals = [("force [N]", record.u[:, 0]), ("position [m]", record.y[:, 0])]
        write_csv(out / name, [("t [s]", record.t), *signals])
    with progress("Fitting linear models", count_jobs(None) > 1) as say:
        result = tautnet.fit(train, tautnet.StateSpace(states=2, hidden=8), progress=say)
        model = save_model(result.model, out / "model.npz", result.status.reason == "interrupted")
        # Both records start at rest, so the run needs no warm-up.
        error = result.model.score(test, warmup=0).nrmse[0]
        figure = Figure(figsize=(9, 3.2), layout="constrained")
        tautnet.plot(result.model, test[:400], warmup=0, axes=figure.subplots())
    with atomic_output(out / "plot.png") as scratch:
        figure.savefig(scratch, format="png", dpi=120)
    summarize(result, model, time.perf_counter() - began)
    print(f"\nOn a new record, the free run's error is {error:.2%} of the output's spread.")
    print(f"See {out / 'plot.png'}, or try:\n")
    both = f"{for_shell(model)} {for_shell(out / 'test.csv')}"
    print(f"  tautnet score {both}\n  tautnet report {both} -o {for_shell(out / 'report.html')}")
