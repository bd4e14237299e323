"""An MkDocs hook that shows the pages as GitHub does, with no script and no network."""

import html
import re

from math_core import LatexToMathML

# What pymdownx.arithmatex leaves of $...$ (a span) and of $$...$$ (a div).
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
CELL = re.compile(r"<td\b.*?</td>", re.DOTALL)
CONVERTER = LatexToMathML()


def as_mathml(formula):
    """Bad LaTeX raises an error, which fails the build."""
    tag, latex = formula[1], html.unescape(formula[2])
    mathml = CONVERTER.convert_with_local_state(latex, displaystyle=tag == "div")
    return f'<{tag} class="arithmatex" style="padding: 0.4em 0">{mathml}</{tag}>'


def on_page_content(content, **_):
    # GitHub needs a backslash before a bar in a table's code, and Python-Markdown would show it.
    content = CELL.sub(lambda cell: cell[0].replace(r"\|", "|"), content)
    return FORMULA.sub(as_mathml, content)
