"""Writing assignments as the text of a namelist.

A variable is written as f90nml lays it out if that sets the same elements to the same values,
whatever the variable's bounds are. Otherwise its assignments are written one by one.
A change of layout would make every finished step that has a namelist run again.
"""

from __future__ import annotations

import functools
import itertools
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence

import f90nml

from watchbill.science.namelists.syntax import Assignment, Unreadable, kind_of, read_assignments

_WIDTH = 72

# The values that a run of assignments sets. They are by index, or else by position in the target
# that is named beside them, whose indices only the model knows.
_Run = tuple[str | None, dict[object, object]]


def text_of(groups: Mapping[str, Iterable[Sequence[Assignment]]]) -> str:
    return "\n".join(
        f"&{name}\n{''.join(_variable(tuple(each)) for each in variables if each)}/\n"
        for name, variables in groups.items()
    )


@functools.lru_cache(maxsize=2**14)
def _variable(assignments: tuple[Assignment, ...]) -> str:
    listed = "".join(
        f"{target} = {''.join(f'{value}, ' for value in values)}\n"
        for target, values in assignments
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            tidy = str(f90nml.reads(f"&group\n{listed}/\n")).removeprefix("&group\n")
        if _effect(read_assignments(tidy)[0]) == _effect(assignments):
            return tidy.removesuffix("/")
    except (Unreadable, ValueError, TypeError, LookupError, AttributeError, AssertionError):
        pass
    return "".join(map(_as_given, assignments))


def _as_given(assignment: Assignment) -> str:
    head = f"    {assignment.target} ="
    lines = [head]
    for value in assignment.values:
        if len(lines[-1]) > max(_WIDTH, len(head)):
            lines.append(" " * len(head))
        lines[-1] += f" {value or '1*'},"
    return "\n".join(lines).removesuffix(",") + ("\n" if assignment.values else " ,\n")


def _effect(assignments: Iterable[Assignment]) -> dict[str, list[_Run]]:
    """What is set in each array or scalar. Assignments with equal effects read the same."""
    effect: dict[str, list[_Run]] = {}
    for target, values in assignments:
        array, _, subscripts = (
            target[:-1].rpartition("(") if target[-1] == ")" else (target, "", "")
        )
        indices = _indices(subscripts, values)
        frame = target if indices is None else None
        runs = effect.setdefault(array, [])
        if not runs or runs[-1][0] != frame:
            runs.append((frame, {}))
        pairs = zip(indices or itertools.count(), values, strict=False)
        runs[-1][1].update((index, _meaning(value)) for index, value in pairs if value)
    return {array: kept for array, runs in effect.items() if (kept := [r for r in runs if r[1]])}


def _indices(subscripts: str, values: Sequence[str]) -> list[tuple[int, ...]] | None:
    """The elements that the values go to, or None if that depends on the declaration."""
    ranges = []
    for subscript in subscripts.split(","):
        if not (
            found := re.fullmatch(r"([-+]?\d+)(:([-+]?\d+)?(?::([-+]?[1-9]\d*))?)?", subscript)
        ):
            return None
        first, stride = int(found[1]), int(found[4] or 1)
        if found[2] and not found[3]:
            if "," in subscripts:
                return None
            ranges.append(range(first, first + stride * len(values), stride))
        else:
            ranges.append(range(first, int(found[3] or first) + (1 if stride > 0 else -1), stride))
    indices = list(itertools.product(*reversed(ranges)))
    given = len(list(itertools.dropwhile("".__eq__, reversed(values))))
    may_be_substring = given == 1 < len(indices) and kind_of(values[0]) == "string"
    return None if may_be_substring or given > len(indices) else indices


def _meaning(value: str) -> object:
    """Equal for two spellings of one value."""
    kind = kind_of(value)
    if kind == "integer":
        return kind, int(value)
    if kind in ("real", "complex"):
        return kind, [repr(number_in(part)) for part in value.strip("()").split(",")]
    if kind == "logical":
        return kind, value.lstrip(".")[0].lower()
    if kind == "string":
        return kind, value[1:-1].replace(2 * value[0], value[0])
    # A word that starts with T or F is a logical to a logical variable, so it cannot take quotes.
    return ("string", value) if re.match("(?i)[a-eg-su-z]", value) else value


def number_in(real: str) -> float:
    return float(re.sub(r"(?i)(?<=[\d.])(?:[dq]|(?=[-+]))", "e", real.strip()))
