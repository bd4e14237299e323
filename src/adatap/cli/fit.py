"""`adatap fit`: its options, and the steps from a table to a printed summary."""

import sys
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from adatap.cli.options import Decimal, Encoding, Json, NoHeader, Separator, Sheet, SkipRows
from adatap.cli.status import NOT_CONVERGED, plain_warnings, tell


class Example(StrEnum):
    BREAST_CANCER = "breast-cancer"


def _text(metavar: str, description: str) -> Any:
    return Option(metavar=metavar, help=description)


File = Annotated[
    Path | None,
    Argument(metavar="FILE", help="A CSV, xlsx or other table, a Parquet folder, or - for stdin."),
]
Target = Annotated[str | None, _text("COLUMN", "The column to predict.")]
Formula = Annotated[
    str | None, _text("TEXT", "In place of --target: 'y ~ trt * time + s(age) + (1 | patient)'.")
]
Bundled = Annotated[Example | None, Option(help="Fit bundled data instead of a file.")]
Drop = Annotated[list[str] | None, _text("COLUMN", "Leave out a column; repeatable.")]
Offset = Annotated[str | None, _text("COLUMN", "Added to the predictor, such as log exposure.")]
Weight = Annotated[str | None, _text("COLUMN", "How many times each row counts.")]
Prior = Annotated[
    str | None,
    _text("NAME", "gaussian (default), spike-and-slab, laplace, exponential, uniform or ising."),
]
FullShrinkage = Annotated[
    bool,
    Option(
        "--full-shrinkage",
        help="Let the prior shrink freely: for prediction only, as intervals may be too narrow.",
    ),
]
Method = Annotated[
    str | None,
    _text("NAME", "tap or sample. By default a spike and slab is sampled where TAP will not do."),
]
Likelihood = Annotated[
    str | None,
    _text(
        "NAME",
        "probit, logistic, softmax, ordinal, poisson, negative-binomial, gaussian, student-t, "
        "gamma, or another of adatap.likelihoods in kebab case. Default: by the target.",
    ),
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

_IN_PYTHON = ". In Python, adatap.regress takes priors and fixed likelihoods"
_INSTEAD = {
    "target": ": the left side is the target",
    "offset": ": add the term offset(COLUMN)",
    "positive": ": write the left side as COLUMN == 'LABEL'",
    "kernel": ": for a curve, write s(COLUMN)",
    "prior": _IN_PYTHON,
    "set": _IN_PYTHON,
}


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
    no_header: NoHeader = False,
    sheet: Sheet = None,
    refit_loo: RefitLoo = False,
    save: Save = None,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    full_shrinkage: FullShrinkage = False,
    formula: Formula = None,
    method: Method = None,
) -> None:
    """Fit a Bayesian model to a table, and learn its hyperparameters."""
    _check_outputs(file, save, report)
    if formula is not None:
        given = {"target": target, "example": example, "offset": offset, "prior": prior}
        given |= {"kernel": kernel, "positive": positive, "scheduler": scheduler}
        flags = {"set": settings, "refit-loo": refit_loo, "full-shrinkage": full_shrinkage}
        _refuse_beside_formula(given | flags | {"inducing": inducing, "method": method})
    if inducing is not None and kernel is None:
        raise ValueError("--inducing needs --kernel")
    if full_shrinkage and kernel is not None:
        raise ValueError("--full-shrinkage is for a prior on coefficients, and --kernel has none")
    if method is not None and kernel is not None:
        raise ValueError("--method is for a prior on coefficients, and --kernel has none")
    reading: dict[str, Any] = {"separator": separator, "decimal": decimal, "skip_rows": skip_rows}
    reading |= {"encoding": encoding, "no_header": no_header or None, "sheet": sheet}
    if example is not None and any(x is not None for x in (file, target, *reading.values())):
        raise ValueError("--example takes no FILE, --target or option for reading a file")
    if example is None and (file is None or not (formula or target or "").strip()):
        raise ValueError(
            "give FILE --target COLUMN, FILE --formula TEXT, or --example breast-cancer"
        )

    from adatap.cli.census import Roles
    from adatap.cli.dataset import Choices
    from adatap.cli.fitting import Job, run

    job = Job(
        file=file,
        reading=reading | {"drop": drop or []},
        formula=formula,
        choices=Choices(Roles(target or "", offset, weight), likelihood, positive),
        model={"prior": prior, "kernel": kernel, "inducing": inducing, "settings": settings or []}
        | {"shrinkage": "full" if full_shrinkage else "limited", "method": method or "auto"},
        refit_loo=refit_loo,
        scheduler=scheduler,
        in_memory={"kernel": kernel, "save": save, "report": report, "refit-loo": refit_loo},
    )
    with plain_warnings():
        estimator, summary, notes = run(job)
        _write(estimator, summary, save, report, as_json)
    if as_json or not sys.stdout.isatty():  # else they are on the screen already
        for finding in summary["model_check"]["findings"]:
            tell("warning", finding["message"])
    for note in notes:
        tell("note", note)
    if not summary["converged"]:
        raise typer.Exit(NOT_CONVERGED)


def _refuse_beside_formula(options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise ValueError(f"--formula takes no --{name}{_INSTEAD.get(name, '')}")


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
    (print_json if as_json else print_summary)(summary)
