"""Results drawn for a terminal, or as JSON. Users' names and labels are shown as plain text."""

import json
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from adatap.cli.facts import OPTIMISTIC, facts_of, title_of
from adatap.numerics.text import printable

_HALF_BAR = 8
_MOST_ROWS = 40


def print_json(result: dict[str, Any]) -> None:
    """Strict JSON, which has no infinity: such a value becomes null."""
    print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=2))


def print_facts(rows: list[tuple[str, str]], verdict: dict[str, Any]) -> None:
    """Labelled lines, and below them a verdict with its reasons and remedy."""
    facts = _labelled(rows)
    _add_verdict(facts, verdict)
    _console().print(facts)


def print_summary(summary: dict[str, Any]) -> None:
    """The coefficients first, so that the verdict stays on screen below a long table."""
    console = _console()
    console.print(_plain(title_of(summary), "bold"))
    if "formula" in summary:
        _print_parameters(console, summary)
    elif summary["coefficients"]:
        console.print(_coefficients(summary, ascii_only=console.options.ascii_only))
        _print_key(console, summary)
    console.print()
    facts = _labelled(facts_of(summary).items())
    facts.add_row("Converged", _convergence(summary))
    _add_verdict(facts, summary["diagnosis"], " as an approximation of this model")
    check = summary["model_check"]
    word, style = ("no fault found", "green") if check["passed"] else ("DOUBTFUL", "bold red")
    facts.add_row("Model check", Text(word, style=style))
    for finding in check["findings"]:
        facts.add_row("", _plain(finding["message"]))
    for cause in check["skipped"]:
        facts.add_row("Not checked", _plain(cause))
    console.print(facts)


def print_ranking(ranking: dict[str, Any]) -> None:
    """One row a model, best leave-one-out score first."""
    console = _console()
    console.print(_plain(f"Models of {ranking['target']}, {ranking['n_rows']:,} rows", "bold"))
    table = _table("model")
    evidence = ("log evidence", "difference") if ranking["evidence_comparable"] else ()
    for heading in ("leave-one-out", "difference", "s.e.", *evidence):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in ranking["models"]:
        values = [row["loo"][key] for key in ("elpd", "difference", "difference_se")]
        values += [row["log_evidence"], row["log_evidence_difference"]] if evidence else []
        name = row["name"] + ("" if row["converged"] else " (not converged)")
        table.add_row(_plain(name), *(f"{value:.2f}" for value in values))
    console.print(table)
    console.print("Higher is better. Differences are from the best; s.e. is the standard error")
    console.print("of the leave-one-out difference, which is unclear when below about 2 s.e.")
    for row in ranking["models"]:
        if row["loo"]["optimistic"]:
            console.print(_plain(f"The scores of {row['name']} are {OPTIMISTIC}.", "bold"))
    if not evidence:
        console.print("Evidences are not ranked: classes against the rest have no single evidence,")
        console.print("and that of a density cannot be set against that of counts.")


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _table(heading: str) -> Table:
    """With its first column, of names."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(heading, overflow="fold")
    return table


def _labelled(rows: Iterable[tuple[str, str]]) -> Table:
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold", no_wrap=True)
    facts.add_column(overflow="fold")
    for label, text in rows:
        facts.add_row(label, _plain(text))
    return facts


def _add_verdict(facts: Table, verdict: dict[str, Any], scope: str = "") -> None:
    word = ("reliable", "green") if verdict["reliable"] else ("UNRELIABLE", "bold red")
    facts.add_row("Verdict", Text.assemble(word, scope))
    for reason in verdict["reasons"]:
        facts.add_row("", _plain(reason))
    if verdict["remedy"]:
        facts.add_row("Remedy", _plain(verdict["remedy"]))


def _shown(summary: dict[str, Any]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The coefficients, or of many the largest, and the intercepts."""
    rows = summary["coefficients"]
    if len(rows) > _MOST_ROWS:
        rows = sorted(rows, key=lambda row: -abs(row["mean"] * row["scale"]))[:_MOST_ROWS]
    intercept = summary["intercept"] or []
    return rows, intercept if isinstance(intercept, list) else [intercept]


def _print_key(console: Console, summary: dict[str, Any]) -> None:
    if (count := len(summary["coefficients"])) > _MOST_ROWS:
        console.print(f"The {_MOST_ROWS} largest of {count:,} are shown; --json has all.")
    console.print("Coefficients are per unit of the column; * the interval excludes 0.")


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def _coefficients(summary: dict[str, Any], *, ascii_only: bool) -> Table:
    (rows, intercepts), table = _shown(summary), _table("feature")
    sparse = "inclusion_probability" in rows[0]
    for heading in ("mean", "2.5%", "97.5%", "", *["P(not 0)"] * sparse):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column("standardised", no_wrap=True)
    ends = (abs(row[key]) * row["scale"] for row in rows for key in ("lower", "mean", "upper"))
    reach = max(ends) or 1
    for row in [*rows, *({"name": "(intercept)", **each} for each in intercepts)]:
        clear, feature = row["lower"] > 0 or row["upper"] < 0, "scale" in row
        table.add_row(
            _plain(f"{row['class']}: {row['name']}" if "class" in row else row["name"]),
            *(f"{row[key]:#.4g}".rstrip(".") for key in ("mean", "lower", "upper")),
            "*" if clear else "",
            *([f"{row['inclusion_probability']:.2f}"] if sparse and feature else []),
            _bar(row, reach, "|-o" if ascii_only else "│─●") if feature else "",
            style="bold" if clear else None,
        )
    return table


def _print_parameters(console: Console, summary: dict[str, Any]) -> None:
    """The coefficients and scales of a formula, each with its prior."""
    from adatap.formulas.printing import CENTRED, CONTRASTS, rounded

    (coefficients, intercepts), table = _shown(summary), _table("")
    rows = [*intercepts, *coefficients, *summary["scales"]]
    for heading in ("mean", "s.d.", "2.5%", "97.5%", ""):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("prior", overflow="fold")
    for row in rows:
        clear = "scale" in row and (row["lower"] > 0 or row["upper"] < 0)
        cells = rounded([row[key] for key in ("mean", "std", "lower", "upper")])
        style = "bold" if clear else None
        name = f"{row['name']}[{row['class']}]" if "class" in row else row["name"]
        table.add_row(_plain(name), *cells, "*" * clear, _plain(row["prior"]), style=style)
    console.print(table)
    _print_key(console, summary)
    if any("class" in row for row in rows):
        console.print(CONTRASTS)
    if any(row["prior"].endswith("centred") for row in rows):
        console.print(CENTRED)


def _bar(row: dict[str, Any], reach: float, glyphs: str) -> Text:
    """The interval per standard deviation of the column, on an axis that all rows share."""
    axis, line, point = list(glyphs)
    lower, mean, upper = (
        _HALF_BAR + round(_HALF_BAR * row[key] * row["scale"] / reach)
        for key in ("lower", "mean", "upper")
    )
    cells = [line if lower <= index <= upper else " " for index in range(2 * _HALF_BAR + 1)]
    cells[_HALF_BAR], cells[mean] = axis, point
    return Text("".join(cells), style="cyan")


def _convergence(summary: dict[str, Any]) -> Text:
    if summary["converged"]:
        return Text("yes", style="green")
    return Text(f"NO ({summary['status']}): do not rely on these numbers", style="bold red")
