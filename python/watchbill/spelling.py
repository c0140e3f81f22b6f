"""Hints for names that were misspelt."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_LISTED = 8


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest known name as a question, or else the choices."""
    import difflib

    choices = sorted(known)
    nearest = [choice for choice in choices if choice.endswith(f"/{name}")]
    if nearest := nearest or difflib.get_close_matches(name, choices, n=1):
        return f"did you mean '{nearest[0]}'?"
    if not choices:
        return "there are none to choose from"
    rest = ", ..." if len(choices) > _MOST_LISTED else ""
    return f"choose from {', '.join(choices[:_MOST_LISTED])}{rest}"
