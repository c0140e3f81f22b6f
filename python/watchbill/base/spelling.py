"""Hints for names that were misspelt."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_LISTED = 8


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that this is very likely a slip for."""
    import difflib

    return next(iter(difflib.get_close_matches(name, list(known), n=1, cutoff=0.8)), None)


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest known name as a question, or else the choices."""
    import difflib

    choices = sorted(known)
    close = [choice for choice in choices if choice.endswith(f"/{name}")]
    if close := close or difflib.get_close_matches(name, choices, n=1):
        return f"did you mean '{close[0]}'?"
    if not choices:
        return "there are none to choose from"
    rest = ", ..." if len(choices) > _MOST_LISTED else ""
    return f"choose from {', '.join(choices[:_MOST_LISTED])}{rest}"


def listed(names: list[str]) -> str:
    """The first few, in brackets, for the end of a sentence."""
    return f" ({', '.join(names[:3])}{', ...' if names[3:] else ''})" if names else ""
