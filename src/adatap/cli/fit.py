"""`adatap fit`: its options, and the steps from a table to a printed summary."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from adatap.cli.options import Decimal, Encoding, Json, Separator, SkipRows
from adatap.cli.status import NOT_CONVERGED, plain_warnings

if TYPE_CHECKING:
    from adatap.cli.dataset import Dataset
    from adatap.formats.tables.table import Table


class Example(StrEnum):
    BREAST_CANCER = "breast-cancer"


def _text(metavar: str, description: str) -> Any:
    return Option(metavar=metavar, help=description)


File = Annotated[
    Path | None,
    Argument(metavar="FILE", help="A CSV, TSV, xlsx or Parquet table, or a Parquet folder."),
]
Target = Annotated[str | None, _text("COLUMN", "The column to predict.")]
Bundled = Annotated[Example | None, Option(help="Fit bundled data instead of a file.")]
Drop = Annotated[list[str] | None, _text("COLUMN", "Leave out a column; repeatable.")]
Offset = Annotated[str | None, _text("COLUMN", "Added to the predictor, such as log exposure.")]
Weight = Annotated[str | None, _text("COLUMN", "How many times each row counts.")]
Prior = Annotated[
    str | None,
    _text("NAME", "gaussian (default), spike-and-slab, laplace, exponential, uniform or ising."),
]
Likelihood = Annotated[
    str | None,
    _text("NAME", "probit, logistic, poisson, gaussian or student-t. Default: by the target."),
]
Kernel = Annotated[
    str | None, _text("NAME", "Fit a Gaussian process: rbf, matern or rational-quadratic.")
]
Inducing = Annotated[
    int | None, Option(metavar="N", min=1, help="Approximate --kernel through N points.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Hold a parameter fixed: prior.density=0.05."),
]
Positive = Annotated[str | None, _text("LABEL", "Which of two classes to predict.")]
RefitLoo = Annotated[
    bool, Option("--refit-loo", help="Refit without each row whose leave-one-out score is flagged.")
]
Save = Annotated[Path | None, _text("MODEL", "Save the model, for predict and compare.")]
Report = Annotated[Path | None, _text("PAGE.html", "Write a self-contained page with plots.")]
Scheduler = Annotated[str | None, _text("ADDRESS", "Fit Parquet data on this Dask cluster.")]


def fit(
    file: File = None,
    target: Target = None,
    example: Bundled = None,
    drop: Drop = None,
    offset: Offset = None,
    weight: Weight = None,
    prior: Prior = None,
    likelihood: Likelihood = None,
    kernel: Kernel = None,
    inducing: Inducing = None,
    settings: Settings = None,
    positive: Positive = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    encoding: Encoding = None,
    refit_loo: RefitLoo = False,
    save: Save = None,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit a Bayesian model to a table, and learn its hyperparameters."""
    _check_outputs(file, save, report)
    if inducing is not None and kernel is None:
        raise ValueError("--inducing needs --kernel")
    reading = {
        "separator": separator,
        "decimal": decimal,
        "skip_rows": skip_rows,
        "encoding": encoding,
    }
    if scheduler is not None or (file is not None and file.is_dir()):
        choices = {"prior": prior, "likelihood": likelihood, "positive": positive}
        refused: dict[str, Any] = {
            "example": example,
            "kernel": kernel,
            "save": save,
            "report": report,
        }
        refused |= {"refit_loo": refit_loo, **reading}
        columns = (target, offset, weight), drop or []
        return _fit_folder(as_json, file, scheduler, *columns, settings or [], choices, refused)
    others = [name for name in (offset, weight) if name is not None]
    table, target = _read(file, target, example, others, drop or [], reading)

    from adatap.cli.dataset import prepare

    data = prepare(
        table, target, offset=offset, weight=weight, likelihood=likelihood, positive=positive
    )
    with plain_warnings():
        estimator, summary = _fit(data, prior, kernel, settings or [], refit_loo, inducing)
        _write(estimator, summary, save, report, as_json)
    if not summary["converged"]:
        raise typer.Exit(NOT_CONVERGED)


def _fit_folder(as_json: bool, *arguments: Any) -> None:
    from adatap.cli.cluster import fit_dataset

    with plain_warnings():
        summary = fit_dataset(*arguments)
        _write(None, summary, None, None, as_json)
    if not summary["converged"]:
        raise typer.Exit(NOT_CONVERGED)


def _check_outputs(file: Path | None, save: Path | None, report: Path | None) -> None:
    """Refuse before a long fit what would fail, or destroy the data, after it."""
    taken = {file.resolve(): "FILE"} if file else {}
    for option, path in {"--save": save, "--report": report}.items():
        if path is None:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"{option} {path} must name a file in a folder that exists")
        if (other := taken.setdefault(path.resolve(), option)) != option:
            raise ValueError(f"{option} {path} would overwrite {other}. Give another name")


def _read(
    file: Path | None,
    target: str | None,
    example: Example | None,
    others: list[str],
    drop: list[str],
    reading: dict[str, Any],
) -> tuple["Table", str]:
    from adatap.cli.examples import breast_cancer
    from adatap.formats.tables.reader import read_table

    if example is not None:
        if any(value is not None for value in (file, target, *reading.values())):
            raise ValueError("--example takes no FILE, --target or option for reading a file")
        return breast_cancer(drop)
    if file is None or not (target and target.strip()):
        raise ValueError("give FILE --target COLUMN, or --example breast-cancer")
    return read_table(file, [target, *others], drop=drop, **reading), target


def _fit(
    data: "Dataset",
    prior: str | None,
    kernel: str | None,
    settings: list[str],
    refit_loo: bool,
    inducing: int | None,
) -> tuple[Any, dict[str, Any]]:
    from adatap.cli.models import fit_estimator
    from adatap.cli.progress import progress_bar
    from adatap.cli.summary import summarise
    from adatap.cli.verdict import refit_flagged_rows

    with progress_bar():
        estimator = fit_estimator(
            data, prior=prior, kernel=kernel, settings=settings, inducing=inducing
        )
        refitted = refit_flagged_rows(estimator) if refit_loo else 0
        return estimator, summarise(estimator, data, refitted)


def _write(
    estimator: Any, summary: dict[str, Any], save: Path | None, report: Path | None, as_json: bool
) -> None:
    from adatap import formats
    from adatap.cli.terminal import print_json, print_summary

    if save is not None:
        formats.save(estimator, save)
    if report is not None:
        from adatap.cli.report import write_report

        write_report(estimator, summary, report)
    if as_json:
        print_json(summary)
    else:
        print_summary(summary)
