"""Python values as Fortran's, of the type that an option has in the defaults.

The cause of each refusal is worded to follow the name of the option.
"""

from __future__ import annotations

import numbers
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from watchbill.base.errors import Refusal
from watchbill.science.namelists.layout import number_in
from watchbill.science.namelists.syntax import Unreadable, kind_of, read_assignments

_NUMBERS = ("integer", "real", "complex")


def plain(value: Any) -> Any:
    """The value with lists for its sequences, text for its paths and nothing of NumPy's."""
    if hasattr(value, "__array__"):
        value = (value if hasattr(value, "tolist") else value.__array__()).tolist()
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [plain(each) for each in value]
    return value


def type_of(defaults: Collection[str]) -> str | None:
    """The one type that all of these values have, if there is one."""
    kinds = {kind_of(value) for value in defaults if value}
    if kinds == {"integer", "real"}:
        return "real"
    return kinds.pop() if len(kinds) == 1 else None


def fortran(value: Any, wanted: str | None) -> list[str]:
    """The text of a scalar. Text that is given for numbers or logicals may hold several."""
    if isinstance(value, str) and wanted not in (None, "string"):
        texts = _values_in(value)
    else:
        texts = [_literal(value)]
    converted = [_converted(text, wanted) for text in texts]
    if None in converted or not converted:
        article = "an" if wanted == "integer" else "a"
        raise Refusal(
            f"is {article} {wanted} in the defaults, and cannot be {value!r}",
            "correct the value, or put + before the option's name to have it written as given",
        )
    return [text or "" for text in converted]


def _values_in(text: str) -> Sequence[str]:
    group = f"option = {text}\n/"
    try:
        assignments, end = read_assignments(group)
    except Unreadable:
        return []
    return assignments[0].values if len(assignments) == 1 and end == len(group) else []


def _literal(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return ".true." if value else ".false."
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, numbers.Complex):
        return f"({value.real}, {value.imag})"
    if not isinstance(value, str):
        raise Refusal(
            f"cannot be {value!r}: Fortran has no {type(value).__name__}",
            "give a bool, a number, text, a path, or a list of these",
        )
    if "\n" in value or "\r" in value:
        raise Refusal(f"cannot be {value!r}: Fortran drops line breaks", "give one line")
    return "'" + value.replace("'", "''") + "'"


def _converted(text: str, wanted: str | None) -> str | None:
    """The same value in the wanted type, or None if that type cannot hold it."""
    kind = kind_of(text)
    if not text or wanted in (None, kind) or (kind, wanted) == ("integer", "real"):
        return text
    if kind in _NUMBERS and wanted == "string":
        return f"'{text}'"
    if kind in _NUMBERS and wanted == "complex":
        return f"({text}, 0.0)"
    if (kind, wanted) == ("real", "integer") and number_in(text).is_integer():
        return str(int(number_in(text)))
    return None
