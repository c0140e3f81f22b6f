"""Warning filters, in a form that does not make a worker import their categories."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from watchbill.pool.state.variables import ABSENT, Variable
from watchbill.process.importing import is_importing

Filter = tuple[str, Any, tuple[Variable, ...], Any, int]


def described() -> list[Filter]:
    return [
        (action, message, tuple(map(_name_of, _each(category))), module, line)
        for action, message, category, module, line in warnings.filters
        if category is not _RAISED_BY_AN_IMPORT
    ]


def install(filters: list[Filter]) -> None:
    made = [(*each[:2], _category(each[2]), *each[3:]) for each in filters]
    # The caller imported its libraries before it made warnings into errors. A worker may not have.
    if any(each[0] == "error" for each in filters):
        made.insert(0, ("ignore", None, _RAISED_BY_AN_IMPORT, None, 0))
    warnings.resetwarnings()
    installed: Any = warnings.filters
    installed[:] = made


def _each(category: Any) -> tuple[type, ...]:
    return category if isinstance(category, tuple) else (category,)


def _name_of(category: type) -> Variable:
    return Variable(category.__module__, category.__qualname__)


def _category(names: tuple[Variable, ...]) -> Any:
    found = tuple(_like(name) if name.get() is ABSENT else name.get() for name in names)
    return found[0] if len(found) == 1 else found


def _like(name: Variable) -> type:
    return _category_where(name, lambda kind: name in map(_name_of, kind.__mro__))


def _category_where(name: Variable, includes: Callable[[type], bool]) -> type:
    rule = type("Rule", (type,), {"__subclasscheck__": lambda _, kind: includes(kind)})
    fields = {"__module__": name.module, "__qualname__": name.name}
    return rule(name.attribute, (Warning,), fields)  # type: ignore[no-any-return]


_RAISED_BY_AN_IMPORT = _category_where(Variable(__name__, "ByAnImport"), lambda _: is_importing())
