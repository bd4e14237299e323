"""A fit's summary, drawn for a terminal. Users' names and labels are shown as plain text."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_HALF_BAR = 8


def print_summary(summary: dict[str, Any]) -> None:
    """The coefficients first, so that the verdict stays on screen below a long table."""
    console = Console(markup=False, emoji=False, highlight=False)
    title = (
        f"Probit model of {summary['target']}: {summary['positive']} against {summary['negative']}"
    )
    console.print(_plain(title, "bold"))
    console.print(_coefficients(summary, ascii_only=console.options.ascii_only))
    console.print("Coefficients are per unit of the column; * the interval excludes 0.\n")
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold")
    facts.add_column(overflow="fold")
    for label, text in (_data_facts(summary) | _fit_facts(summary)).items():
        facts.add_row(label, text)
    console.print(facts)


def _plain(text: str, style: str = "") -> Text:
    """Text without markup, and with control characters spelled out."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style=style)


def _coefficients(summary: dict[str, Any], *, ascii_only: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("feature", overflow="fold")
    for heading in ("mean", "2.5%", "97.5%", ""):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column("standardised", no_wrap=True)
    rows = summary["coefficients"]
    reach = max((max(-row["lower"], row["upper"]) * row["scale"] for row in rows), default=1)
    for row in [*rows, {"name": "(intercept)", **summary["intercept"]}]:
        clear = row["lower"] > 0 or row["upper"] < 0
        table.add_row(
            _plain(row["name"]),
            *(f"{row[key]:#.4g}".rstrip(".") for key in ("mean", "lower", "upper")),
            "*" if clear else "",
            _bar(row, reach, "|-o" if ascii_only else "│─●") if "scale" in row else "",
            style="bold" if clear else None,
        )
    return table


def _bar(row: dict[str, Any], reach: float, glyphs: str) -> Text:
    """The interval per standard deviation of the column, on an axis that all rows share."""
    axis, line, point = glyphs[0], glyphs[1], glyphs[2]
    lower, mean, upper = (
        _HALF_BAR + round(_HALF_BAR * row[key] * row["scale"] / reach)
        for key in ("lower", "mean", "upper")
    )
    cells = [line if lower <= index <= upper else " " for index in range(2 * _HALF_BAR + 1)]
    cells[_HALF_BAR], cells[mean] = axis, point
    return Text("".join(cells), style="cyan")


def _data_facts(summary: dict[str, Any]) -> dict[str, Text]:
    facts = {"Rows": f"{summary['n_rows']:,} ({summary['n_positive']:,} {summary['positive']})"}
    if summary["n_incomplete_rows"]:
        cells = ", ".join(f"{n:,} in {name}" for name, n in summary["missing_cells"].items())
        facts["Left out"] = f"{summary['n_incomplete_rows']:,} incomplete (missing: {cells})"
    if summary["dropped"]:
        facts["Dropped"] = ", ".join(summary["dropped"])
    if references := [f"{name}={x[0]}" for name, x in summary["columns"].items() if x]:
        facts["Reference"] = ", ".join(references)
    return {label: _plain(text) for label, text in facts.items()}


def _fit_facts(summary: dict[str, Any]) -> dict[str, Text]:
    loo, rows, steps = summary["loo"], summary["n_rows"], summary["n_iter"]
    verdict = Text(f"yes, in {steps} iterations", style="green")
    if not summary["converged"]:
        reason = f"{summary['status']} after {steps} iterations"
        verdict = Text(f"NO ({reason}): do not rely on these numbers", style="bold red")
    return {
        "Log evidence": Text(f"{summary['log_evidence']:.2f}"),
        "Leave-one-out": Text(
            f"log score {loo['elpd']:.2f} (s.e. {loo['se']:.2f}), "
            f"{loo['errors']:,} of {rows:,} misclassified ({loo['errors'] / rows:.1%})"
        ),
        "Converged": verdict,
    }
