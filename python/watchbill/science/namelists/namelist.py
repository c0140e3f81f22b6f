"""A namelist that is being put together from files of defaults and from options."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from watchbill.base.errors import Refusal
from watchbill.base.spelling import nearest, suggest
from watchbill.base.text_files import read_text
from watchbill.science.namelists import layout, syntax
from watchbill.science.namelists.syntax import Assignment, unindexed
from watchbill.science.namelists.values import fortran, plain, type_of

# Before a name, it says that the option is to be written as given, whatever the defaults have.
_AS_GIVEN = "+"

# Each variable's assignments. Those of an option such as "dz(2)" follow, under that name.
_Group = dict[str, list[Assignment]]


class Namelist:
    def __init__(self, title: str) -> None:
        self._title = title
        self._groups: dict[str, _Group] = {}
        # The values in the files, by group and then by target without its indices.
        self._defaults: dict[str, dict[str, set[str]]] = {}

    def read(self, file: str) -> None:
        """Each assignment in the file overrides earlier files as an option of that name would."""
        for name, assignments in syntax.read_groups(read_text(file, "namelist"), file).items():
            if group := self._groups.setdefault(name, {}):
                for target, _ in assignments:
                    _clear(group, target)
            defaults = self._defaults.setdefault(name, {})
            for each in assignments:
                _append(group, each.variable, [each])
                defaults.setdefault(unindexed(each.target), set()).update(each.values)

    def override(self, options: Mapping[str, Any]) -> None:
        for key, value in plain(options).items():
            name, as_given = self._parsed(key)
            is_group = name in self._groups or not self._homes(name)
            if not (isinstance(value, dict) and is_group and name.isidentifier()):
                self._set(self._home(name, key, as_given), name, value, as_given)
                continue
            if name not in self._groups and self._defaults and not as_given:
                self._query(f"no group '{key}'", name, nearest(name, self._defaults))
            self._groups.setdefault(name, {})
            for inner, each in value.items():
                target, inner_as_given = self._parsed(inner)
                self._set(name, target, each, as_given or inner_as_given)

    def text(self) -> str:
        """A group that no file has is in alphabetical order."""
        return layout.text_of(
            {
                name: [group[key] for key in (group if name in self._defaults else sorted(group))]
                for name, group in self._groups.items()
            }
        )

    def _parsed(self, key: object) -> tuple[str, bool]:
        name = str(key).removeprefix(_AS_GIVEN).strip()
        if not re.fullmatch(syntax.TARGET, name, re.IGNORECASE):
            raise Refusal(
                f"{self._title} cannot have an option called {key!r}",
                "use a Fortran name, such as 'dz', 'dz(2)' or 'grid%dz'",
            )
        return syntax.plain_target(name), str(key).startswith(_AS_GIVEN)

    def _homes(self, target: str) -> list[str]:
        variable = Assignment(target, ()).variable
        return [name for name, group in self._groups.items() if variable in group]

    def _home(self, target: str, key: str, as_given: bool) -> str:
        homes = self._homes(target)
        if homes[1:]:
            raise Refusal(
                f"{self._title} has '{key}' in the groups {' and '.join(homes)}",
                f"name the group: {{'{homes[0]}': {{'{key}': ...}}}}",
            )
        if not homes:
            known = {name for group in self._groups.values() for name in group}
            adding = f"o add it, name its group: {{'group': {{'{_AS_GIVEN}{target}': ...}}}}"
            hint = f"t{adding}" if as_given else _sentences(suggest(target, known), f"T{adding}")
            raise Refusal(f"{self._title} has no option '{key}'", hint)
        return homes[0]

    def _set(self, home: str, target: str, value: Any, as_given: bool) -> None:
        group = self._groups[home]
        if isinstance(value, dict):
            for key in sorted(value, key=str):
                field, field_as_given = self._parsed(key)
                self._set(home, f"{target}%{field}", value[key], as_given or field_as_given)
            return
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            (first,) = _first_indices(group, target, 1)
            for index, each in enumerate(value, 1 if first is None else first):
                if each is not None:
                    self._set(home, f"{target}({index})", each, as_given)
            return
        if not as_given:
            self._check_name(home, target)
        defaults = () if as_given else self._defaults.get(home, {}).get(unindexed(target), ())
        try:
            assignments = list(_assignments(group, target, value, type_of(defaults)))
        except Refusal as unfit:
            raise Refusal(f"{self._title}: '{target}' {unfit.cause}", unfit.hint) from None
        _clear(group, target)
        variable = assignments[0].variable
        group.setdefault(variable, [])
        _append(group, target if target[-1] == ")" else variable, assignments)

    def _check_name(self, home: str, target: str) -> None:
        name = unindexed(target)
        known = self._defaults.get(home, {})
        if not self._defaults or name in known:
            return
        present = (unindexed(each.target) for row in self._groups[home].values() for each in row)
        if any(f"{name}%".startswith(f"{other}%") for other in present):
            return
        problem = f"no option '{target}' in &{home}"
        if fields := [other for other in known if other.startswith(f"{name}%")]:
            raise Refusal(f"{self._title} has {problem}", suggest(name, fields))
        if others := [group for group, names in self._defaults.items() if name in names]:
            self._query(problem, target, f"{name}' in '{others[0]}")
        everywhere = (other for names in self._defaults.values() for other in names)
        meant = _meant(name, known) or _meant(name, list(everywhere))
        if meant or home in self._defaults:
            self._query(problem, target, meant)

    def _query(self, problem: str, name: str, meant: str | None) -> None:
        """Defaults need not list every name, so one is refused only if it looks like a slip."""
        marked = f"'{_AS_GIVEN}{name}'"
        if meant:
            raise Refusal(
                f"{self._title} has {problem}", f"did you mean '{meant}'? To add it, write {marked}"
            )
        print(f"note: {self._title} has {problem}, so it is added; write {marked} if that is meant")


def _sentences(first: str, second: str) -> str:
    return f"{first} {second}" if first.endswith("?") else f"{first}. {second}"


def _meant(name: str, known: Collection[str]) -> str | None:
    """Only the last part is compared, since the fields of one variable all start alike."""
    owner, _, last = name.rpartition("%")
    prefix = f"{owner}%" if owner else ""
    if siblings := [other.removeprefix(prefix) for other in known if other.startswith(prefix)]:
        found = nearest(last, siblings)
        return found and prefix + found
    return nearest(name, known)


def _clear(group: _Group, target: str) -> None:
    """Drop what sets a whole array or scalar. Its variable keeps its place in the group."""
    if target[-1] != ")":
        whole = re.compile(re.escape(target) + r"(?:\([^()]*\))*")
        for row in group.values():
            row[:] = [each for each in row if not whole.fullmatch(each.target)]


def _append(group: _Group, key: str, assignments: list[Assignment]) -> None:
    """Put them after all else that sets their variable, since Fortran keeps the last value."""
    variable = assignments[0].variable
    rows = [name for name, row in group.items() if row and row[0].variable == variable]
    if rows and key in group and list(group).index(key) < list(group).index(rows[-1]):
        key = rows[-1]
    group.setdefault(key, []).extend(assignments)


def _first_indices(group: _Group, target: str, rank: int) -> list[int | None]:
    """Where each dimension of an array starts, if its assignments show an index of 1 or less."""
    pattern = re.compile(re.escape(target) + r"\(([^()]*)\)")
    found = (pattern.match(each.target) for row in group.values() for each in row)
    rows = [each[1].split(",") for each in found if each and each[1].count(",") == rank - 1]
    firsts: list[int | None] = []
    for dimension in range(rank):
        starts = [row[dimension].partition(":")[0] for row in rows]
        known = all(re.fullmatch(r"[-+]?\d+", start) for start in starts)
        lowest = min(map(int, starts), default=2) if known else 2
        firsts.append(lowest if lowest <= 1 else None)
    return firsts


def _assignments(group: _Group, target: str, value: Any, kind: str | None) -> Iterator[Assignment]:
    """The innermost lists run along the first index, as a NumPy array's rows do in memory."""
    rows = list(_rows(value if isinstance(value, list) else [value], ()))
    if len({len(place) for place, _ in rows}) > 1:
        raise Refusal("has lists that are nested to different depths", "give it one shape")
    texts = [tuple(text for each in row for text in fortran(each, kind)) for _, row in rows]
    if target[-1] == ")":
        yield Assignment(target, sum(texts, ()))
        return
    first, *others = _first_indices(group, target, 1 + len(rows[0][0]))
    has_colon = any(each.target == f"{target}(:)" for row in group.values() for each in row)
    for (place, _), values in zip(rows, texts, strict=True):
        span = ":" if first is None or not values else f"{first}:{first + len(values) - 1}"
        if first is not None and len(values) == 1:
            span = str(first)
        indices = (
            n + (1 if start is None else start) for n, start in zip(place, others, strict=True)
        )
        subscripts = ",".join([span, *map(str, indices)])
        yield Assignment(
            f"{target}({subscripts})" if subscripts != ":" or has_colon else target, values
        )


def _rows(
    values: list[Any], place: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], Sequence[Any]]]:
    if not any(isinstance(each, list) for each in values):
        yield place, values
        return
    for index, each in enumerate(values):
        if isinstance(each, list):
            yield from _rows(each, (index, *place))
        elif each is not None:
            yield place, [each]
