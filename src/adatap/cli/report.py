"""A fit as one HTML page, with no script and nothing to fetch. Users' names stay text."""

import base64
import io
import warnings
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure

from adatap import __version__
from adatap.cli.facts import facts_of, has_a_fit_a_class, title_of
from adatap.cli.figures import Plot, plots_of
from adatap.formats.writing import text_output
from adatap.formulas.printing import CENTRED
from adatap.formulas.result import Regression
from adatap.numerics.text import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2530; background: white;
  max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin-top: 2rem }
dl { margin: 1rem 0 } dd { margin: 0 } dt, small, figcaption, footer { color: #55606e }
.headline { display: flex; flex-wrap: wrap; gap: .75rem }
.headline div { flex: 1 1 11rem; padding: .7rem 1rem; background: #f1f4f8; border-radius: 6px }
.headline b { display: block; font-size: 1.5rem }
.facts div { display: grid; grid-template-columns: 9rem 1fr; padding: .1rem 0 }
.alert { padding: .7rem 1rem; background: #fdecea; color: #8c1d18; border-radius: 6px }
.figures { display: flex; flex-wrap: wrap; justify-content: center; gap: 1rem 1.5rem }
figure { flex: 1 1 21rem; margin: 0; max-width: 40rem } img { width: 100% }
figcaption, footer { font-size: .85rem }
.table { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #dde2e9; text-align: right }
td { font-variant-numeric: tabular-nums; white-space: nowrap }
th { overflow-wrap: break-word; max-width: 24rem }
tbody th { font-weight: inherit } .name { text-align: left } .clear { font-weight: 600 }
footer { margin-top: 2rem }
"""
_HEADINGS = {"std": "s.d.", "lower": "2.5%", "upper": "97.5%", "inclusion_probability": "P(not 0)"}
_PER_UNIT = "Per unit of the column. Bold where the 95% interval excludes 0."


def write_report(estimator: Any, summary: dict[str, Any], path: str | Path) -> None:
    """Write the page for a fit; `summary` is the JSON object of `adatap fit`."""
    plots, omitted = plots_of(estimator)
    title = _text(title_of(summary))
    alert = '<p class="alert"><b>The fit did not converge.</b> Do not rely on these numbers.</p>'
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style></head><body><h1>{title}</h1>",
        "" if summary["converged"] else alert,
        _doubts(summary["diagnosis"]),
        _faults(summary["model_check"]),
        _headline(summary),
        _facts(summary),
        '<div class="figures">',
        *map(_figure, plots),
        "</div>",
        f"<p>{omitted:,} more figure(s) can be drawn with adatap.plots.</p>" if omitted else "",
        *_tables(estimator),
        f"<footer>adatap {__version__}</footer></body></html>\n",
    ]
    with text_output(path) as file:
        file.write("\n".join(lines))


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _doubts(verdict: dict[str, Any]) -> str:
    if verdict["reliable"]:
        return ""
    reasons = "".join(f"<li>{_text(reason)}</li>" for reason in verdict["reasons"])
    heading = "<b>The approximation is unreliable here.</b>"
    return f'<div class="alert">{heading}<ul>{reasons}</ul>{_text(verdict["remedy"])}</div>'


def _faults(check: dict[str, Any]) -> str:
    skipped = "".join(f"<p>Not checked: {_text(cause)}.</p>" for cause in check["skipped"])
    if check["passed"]:
        return skipped
    items = "".join(f"<li>{_text(finding['message'])}</li>" for finding in check["findings"])
    return f'<div class="alert"><b>The model is in doubt.</b><ul>{items}</ul></div>{skipped}'


def _headline(summary: dict[str, Any]) -> str:
    loo, rows = summary["loo"], summary["n_rows"]
    evidence = "mean over classes" if has_a_fit_a_class(summary) else "higher is better"
    cards = [
        ("Log evidence", f"{summary['log_evidence']:,.2f}", evidence),
        ("Leave-one-out log score", f"{loo['elpd']:,.2f}", f"standard error {loo['se']:,.2f}"),
    ]
    if "errors" in loo:
        of = "of the weight" if summary["weight"] else f"{loo['errors']:,} of {rows:,} rows"
        cards.append(("Leave-one-out error", f"{loo['error_rate']:.1%}", of))
    if (check := summary["model_check"])["coverage"] is not None:
        cards.append(
            ("Dispersion", f"{check['dispersion']:.3g}", "well above 1: intervals too narrow")
        )
        cards.append(("Coverage", f"{check['coverage']:.1%}", "of 95% leave-one-out intervals"))
    verdict = ("yes", "") if summary["converged"] else ("NO", _text(summary["status"]))
    cards.append(("Converged", *verdict))
    word = "reliable" if summary["diagnosis"]["reliable"] else "UNRELIABLE"
    cards.append(("Verdict", word, "on the approximation"))
    cards.append(("Model check", "no fault" if check["passed"] else "DOUBTFUL", "against the data"))
    items = (f"<div><dt>{a}</dt><dd><b>{b}</b><small>{c}</small></dd></div>" for a, b, c in cards)
    return f'<dl class="headline">{"".join(items)}</dl>'


def _facts(summary: dict[str, Any]) -> str:
    """What the terminal says of the data and the model; the scores are in the headline."""
    items = (
        f"<div><dt>{label}</dt><dd>{_text(text)}</dd></div>"
        for label, text in facts_of(summary).items()
        if label not in ("Log evidence", "Leave-one-out", "Calibration")
    )
    return f'<dl class="facts">{"".join(items)}</dl>'


def _figure(plot: Plot) -> str:
    """An SVG inside an image, where a browser runs nothing, and draws text in its own fonts."""
    image, (draw, caption, height) = io.BytesIO(), plot
    settings = {"svg.fonttype": "none", "svg.hashsalt": "adatap"}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does")
        figure = Figure(figsize=(6.4, height), layout="constrained")
        try:
            title = _text(draw(ax=figure.subplots()).get_title())
        except ValueError as error:
            return f'<p class="alert">This plot cannot be drawn: {_text(error)}</p>'
        figure.savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<figure><img alt="{title}" src="{source}"><figcaption>{caption}</figcaption></figure>'


def _tables(fit: Any) -> list[str]:
    table = fit.summary()
    if not isinstance(fit, Regression):
        if hasattr(fit, "kernel_"):
            return [_table(table, "Hyperparameters", "", linear=False)]
        return [_table(table, "Coefficients", _PER_UNIT, linear=True)]
    table, count = table.assign(prior=fit.priors), len(fit.inclusion_probability)
    parts = [(table[:count], "Coefficients", _PER_UNIT), (table[count:], "Scales", "")]
    tables = [_table(*part, linear=not k) for k, part in enumerate(parts) if len(part[0])]
    return tables + [f"<p>{CENTRED}</p>"] * bool(table["prior"].str.endswith("centred").any())


def _table(table: pd.DataFrame, heading: str, note: str, *, linear: bool) -> str:
    levels = ["class"] * (table.index.nlevels - 1) + ["feature" if linear else "parameter"]
    head = [f'<th class="name">{level}</th>' for level in levels]
    head += [f"<th>{_text(_HEADINGS.get(column, column))}</th>" for column in table]
    body = []
    for names, row in zip(table.index, table.to_dict("records"), strict=True):
        clear = linear and (row["lower"] > 0 or row["upper"] < 0)
        labels = names if len(levels) > 1 else [names]
        cells = [f'<th class="name" scope="row">{_text(name)}</th>' for name in labels]
        cells += [f"<td>{_cell(value)}</td>" for value in row.values()]
        body.append(('<tr class="clear">' if clear else "<tr>") + "".join(cells) + "</tr>\n")
    return (
        f"<h2>{heading}</h2>{note and f'<p>{note}</p>'}"
        + f'<div class="table"><table><thead><tr>{"".join(head)}</tr></thead>\n'
        + f"<tbody>{''.join(body)}</tbody></table></div>"
    )


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    return f"{value:#.4g}".rstrip(".") if isinstance(value, float) else _text(value)
