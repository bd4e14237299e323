"""A formula's text as tokens, divided at its brackets, and the algebra of its terms."""

import re
from collections.abc import Iterator
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode

Tokens = tuple[str, ...]

MOST_TERMS = 20_000  # products that the algebra forms, repeats included: a second's work
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"
_TOKEN = re.compile(
    rf"""'[^']*'|"[^"]*"|`[^`]*`|{_NUMBER}|[\w.]+|%in%|%%|\*\*|//|\|\||&&|[<>=!]=|\S"""
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PARSER = DefaultFormulaParser()


def tokenise(text: str) -> Tokens:
    """Names, numbers, quotations and operators."""
    return tuple(_TOKEN.findall(text))


def is_name(token: str) -> bool:
    """Whether it names a column or a function."""
    quoted = len(token) > 1 and token[0] == "`"
    return quoted or bool(re.fullmatch(r"[\w.]+", token) and not re.fullmatch(_NUMBER, token))


def names_read(tokens: Tokens) -> Iterator[str]:
    """Those of columns and constants, as written: not those of functions or of their arguments."""
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if is_name(token) and following not in ("(", "="):
            yield token


def atoms_of(tokens: Tokens) -> Iterator[Tokens]:
    """Each call, {expression} and (terms | factor) as a whole, and the other tokens singly."""
    start = 0
    while start < len(tokens):
        call = is_name(tokens[start]) and tokens[start + 1 : start + 2] == ("(",)
        opens = call or tokens[start] in ("(", "{")
        end = 1 + (_closing(tokens, start + call) if opens else start)
        atom = tokens[start:end]
        if atom[0] == "{":
            atom = ("I", "(", *atom[1:-1], ")")
        elif atom[0] == "(" and not is_group(atom):
            atom, end = atom[:1], start + 1
        yield atom
        start = end


def _closing(tokens: Tokens, start: int) -> int:
    expected = []
    for position in range(start, len(tokens)):
        if (token := tokens[position]) in _CLOSERS:
            expected.append(_CLOSERS[token])
        elif token in _CLOSERS.values() and token != expected.pop():
            break
        if not expected:
            return position
    raise ValueError(f"a bracket is not closed in {' '.join(tokens[start:])!r}")


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    """At each separator outside brackets."""
    parts, start, position = [], 0, 0
    while position < len(tokens):
        if tokens[position] in _CLOSERS:
            position = _closing(tokens, position)
        elif tokens[position] == separator:
            parts.append(tokens[start:position])
            start = position + 1
        position += 1
    return [*parts, tokens[start:]]


def is_group(atom: Tokens) -> bool:
    """Whether it is (terms | factor)."""
    return atom[0] == "(" and any(len(split(atom[1:-1], bar)) > 1 for bar in ("|", "||"))


def is_call(tokens: Tokens, *names: str) -> bool:
    """Whether they are one call of one of these functions."""
    opened = tokens[1:2] == ("(",) and tokens[0] in names
    return opened and _closing(tokens, 1) == len(tokens) - 1


def expanded(source: str, shown: str) -> list[list[int]]:
    """For a sum of stand-ins a0, a1, ..., the numbers of those in each term."""
    if source in ("1", "a0"):  # the two sides of (1 | g), which need no parser
        return [[]] if source == "1" else [[], [0]]
    try:
        if _work(_PARSER.get_ast(source)) > MOST_TERMS:
            raise ValueError(f"the formula expands to more than {MOST_TERMS:,} terms")
        terms = [[own.expr for own in term.factors] for term in _PARSER.get_terms(source).root]
        if all(term == ["1"] or all(name[0] == "a" for name in term) for term in terms):
            return [[int(name[1:]) for name in term if name != "1"] for term in terms]
    except (FormulaicError, RecursionError, TypeError, StopIteration):
        pass
    raise ValueError(
        f"cannot read {shown!r} as terms joined by + - : * / ^. Arithmetic goes inside I(), and a "
        "column whose name has a space or a sign goes between backticks, as in `body mass`"
    )


def _work(node: Any) -> float:
    """A bound on the number of terms."""
    total = 0.0
    while isinstance(node, ASTNode) and node.operator.symbol in "+-":  # a long sum is a deep tree
        node, *others = node.args
        total += sum(map(_work, others))
    if not isinstance(node, ASTNode):
        return total + 1
    left, right = map(_work, node.args)
    if node.operator.symbol in ("^", "**"):
        power = str(getattr(node.args[1], "token", ""))
        base = min(max(left, 2), MOST_TERMS)
        return total + base ** min(float(power), 20) if power.isdecimal() else total
    return total + left * right + (left + right) * (node.operator.symbol != ":")
