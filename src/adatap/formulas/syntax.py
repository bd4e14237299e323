"""A formula's text as its parts. Nothing is computed here.

Each column, call and group in brackets is replaced by a plain name, and formulaic expands the
algebra of those names: +, -, :, *, /, ^ and the intercept.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from adatap.formulas.expressions import Expression, spelling
from adatap.formulas.tokens import (
    Tokens,
    atoms_of,
    expanded,
    is_call,
    is_group,
    is_name,
    split,
    tokenise,
)

Term = tuple[Expression, ...]  # a product; the intercept is the empty one

_OPERATORS = ("+", "-", ":", "*", "/", "^", "**", "%in%", "(", ")")


class Group(NamedTuple):
    """`(terms | factors)`, or with `||` if they are not `correlated`."""

    terms: list[Term]
    factors: Term
    correlated: bool


class Smooth(NamedTuple):
    """`s(x, k=size, by=by)`."""

    x: Expression
    size: Expression | None
    by: Expression | None


class Left(NamedTuple):
    """The left side. `form` is "", "cbind", "interval", "trials" or "se"."""

    name: str
    form: str
    arguments: list[Expression]

    @property
    def sizes(self) -> list[Expression]:
        """Those whose sum is a row's number of trials, or its standard error."""
        given = self.arguments
        return {"cbind": given, "trials": given[1:], "se": given[1:]}.get(self.form, [])


@dataclass(frozen=True)
class Formula:
    """The parts of a formula. `mentioned` also has the columns of terms that it takes away."""

    left: Left
    fixed: list[Term]
    groups: list[Group]
    smooths: list[Smooth]
    offsets: list[Expression]
    mentioned: list[str]

    @property
    def identifiers(self) -> list[str]:
        """The columns that only name the levels of groups, as g does in (1 | g)."""
        factors = [own for group in self.groups for own in group.factors]
        computed = [own for own in factors if own.columns != [own.name]]
        slopes = (term for group in self.groups for term in group.terms)
        others = columns_of(self.left.arguments, *self.fixed, *slopes, self.offsets, computed)
        return [name for name in columns_of(factors) if name not in others]


def columns_of(*terms: Sequence[Expression | None]) -> list[str]:
    """The columns that some terms read."""
    return list(dict.fromkeys(x for term in terms for own in term if own for x in own.columns))


def parse(text: str, known: Collection[str], reserved: Collection[str] = ()) -> Formula:
    """`known` are the table's columns. A dot stands for those not `reserved` or otherwise used."""
    if not isinstance(text, str):
        raise ValueError(f"formula must be text such as 'y ~ x + (1 | g)', but it is {text!r}")
    sides = split(tokenise(text), "~")
    if len(sides) != 2 or not all(sides):
        raise ValueError(f"a formula has two sides and one ~, as in 'y ~ x'; this is {text!r}")
    return _Reader(known).formula(sides[0], sides[1], reserved)


class _Reader:
    def __init__(self, known: Collection[str]) -> None:
        self._known = dict.fromkeys(known)
        self._expressions: dict[str, Expression] = {}

    def formula(self, left_side: Tokens, right: Tokens, reserved: Collection[str]) -> Formula:
        left = self._left(left_side)
        taken = {*reserved, *columns_of(left.arguments)}
        for atom in atoms_of(right) if "." in right else ():
            if is_group(atom):
                taken |= set(columns_of(*(own.factors for own in self._groups(atom))))
            elif atom[:2] == ("offset", "("):
                taken |= set(self._offset(atom).columns)
        rest = [(f"`{name}`",) for name in self._known if name not in taken]
        fixed, groups, smooths, offsets = [], [], [], []
        for atoms in self._expand(right, rest):
            if len(atoms) == 1 and is_group(atoms[0]):
                groups += self._groups(atoms[0])
            elif len(atoms) == 1 and atoms[0][:2] == ("s", "("):
                smooths.append(self._smooth(atoms[0]))
            elif len(atoms) == 1 and atoms[0][:2] == ("offset", "("):
                offsets.append(self._offset(atoms[0]))
            else:
                fixed.append(self._term(atoms))
        if (left.arguments[0],) in fixed and not left.form:
            raise ValueError(f"{left.name} stands on both sides of the formula")
        for x, _, by in smooths:  # the penalty leaves a straight line free
            for term in [(x,)] if by is None else [(by,), (x, by)]:
                if set(term) not in map(set, fixed):
                    fixed.append(term)
        mentioned = columns_of(list(self._expressions.values()))
        return Formula(left, sorted(fixed, key=len), groups, smooths, offsets, mentioned)

    def _expression(self, tokens: Tokens) -> Expression:
        if (name := spelling(tokens)) not in self._expressions:
            self._expressions[name] = Expression(tokens, self._known)
        return self._expressions[name]

    def _term(self, atoms: Sequence[Tokens]) -> Term:
        if any(map(is_group, atoms)):
            raise ValueError("a group such as (1 | g) must be a term of its own, joined by +")
        return tuple(map(self._expression, atoms))

    def _left(self, tokens: Tokens) -> Left:
        target, *additions = split(tokens, "|")
        if additions:
            if len(additions) > 1 or not is_call(additions[0], "se", "trials"):
                raise ValueError(
                    "after | on the left side there can be only se(...) or trials(...)"
                )
            arguments = [self._expression(target), *self._arguments(additions[0], 1)]
            return Left(spelling(target), additions[0][0], arguments)
        if is_call(target, "cbind", "interval"):
            return Left(spelling(target), target[0], self._arguments(target, 2))
        return Left(spelling(target), "", [self._expression(target)])

    def _arguments(self, call: Tokens, count: int) -> list[Expression]:
        if len(parts := split(call[2:-1], ",")) != count or not all(parts):
            raise ValueError(f"{call[0]}() takes {count} argument(s), unlike {spelling(call)}")
        return [self._expression(part) for part in parts]

    def _offset(self, call: Tokens) -> Expression:
        return self._arguments(call, 1)[0]

    def _smooth(self, call: Tokens) -> Smooth:
        x, *others = split(call[2:-1], ",")
        if not x or any(part[:2] not in (("k", "="), ("by", "=")) for part in others):
            raise ValueError(f"s() takes one column, then k= and by=, unlike {spelling(call)}")
        options = {part[0]: self._expression(part[2:]) for part in others}
        return Smooth(self._expression(x), options.get("k"), options.get("by"))

    def _groups(self, atom: Tokens) -> list[Group]:
        bar = "||" if len(split(atom[1:-1], "||")) > 1 else "|"
        if len(sides := split(atom[1:-1], bar)) != 2 or not all(sides):
            raise ValueError(f"a group is written (terms | factor), unlike {' '.join(atom)}")
        terms = [self._term(atoms) for atoms in self._expand(sides[0])]
        factors = [self._term(atoms) for atoms in self._expand(sides[1]) if atoms]
        if not terms or not factors:
            raise ValueError(f"{' '.join(atom)} lacks {'a factor' if terms else 'terms'}")
        return [Group(terms, own, bar == "|") for own in factors]

    def _expand(self, tokens: Tokens, rest: Sequence[Tokens] = ()) -> list[list[Tokens]]:
        """Each term of a sum, as the atoms that it multiplies. A dot stands for the `rest`."""
        atoms: list[Tokens] = []
        positions: dict[str, int] = {}

        def stand_in(atom: Tokens) -> str:
            if not (is_group(atom) or is_call(atom, "s", "offset")):
                self._expression(atom)  # so that a misspelt term is not taken away in silence
            atoms.append(atom)
            return f"a{positions.setdefault(spelling(atom), len(atoms) - 1)}"

        words = []
        for atom in atoms_of(tokens):
            if atom == (".",):
                if not rest:
                    raise ValueError("the dot in the formula stands for no column")
                words.append(f"({' + '.join(map(stand_in, rest))})")
            elif len(atom) > 1 or is_name(atom[0]):
                words.append(stand_in(atom))
            elif atom[0] in _OPERATORS or atom[0].isdecimal():
                words.append(atom[0])
            else:
                hint = ". A group goes in brackets: (1 | g)" if "|" in atom[0] else ""
                raise ValueError(f"the formula has {atom[0]} where a term should be{hint}")
        return [[atoms[k] for k in term] for term in expanded(" ".join(words), " ".join(tokens))]
