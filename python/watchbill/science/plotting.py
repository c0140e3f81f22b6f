"""Matplotlib settings that hold for one plot, in one thread.

Matplotlib's `rc_context` changes the one `rcParams` and changes it back, so two threads see and
undo each other's settings. Here that object reads and writes through a layer which belongs to the
thread. Its `_get` and `_set` are the accessors that Matplotlib documents as stable.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib
import matplotlib.mathtext
import matplotlib.style

Style = Mapping[str, Any] | str | os.PathLike[str]

_layer: contextvars.ContextVar[dict[str, Any] | None] = contextvars.ContextVar(
    "plot_style", default=None
)


class _LayeredParams(matplotlib.RcParams):
    def _own_layer(self) -> dict[str, Any] | None:
        return _layer.get() if self is matplotlib.rcParams else None  # its copies are plain

    def _get(self, key: Any) -> Any:
        layer = _layer.get()
        if layer and key in layer and self is matplotlib.rcParams:
            return layer[key]
        return dict.__getitem__(self, key)

    def _set(self, key: Any, val: Any) -> None:
        layer = self._own_layer()
        if layer is None or key == "backend":
            dict.__setitem__(self, key, val)
        else:
            layer[key] = val

    def _update_raw(self, other_params: Any) -> None:
        for key, value in dict.items(other_params):
            self._set(key, value)


def _parse_in_turn(*arguments: Any, **keywords: Any) -> Any:
    """All figures share one parser of mathematical text, which keeps state as it goes."""
    with _parser:
        return _parse(*arguments, **keywords)


_parser = threading.RLock()
_parse = matplotlib.mathtext.MathTextParser.parse
matplotlib.mathtext.MathTextParser.parse = _parse_in_turn  # type: ignore[method-assign]
matplotlib.rcParams.__class__ = _LayeredParams


@contextlib.contextmanager
def plot_style(*styles: Style | list[Style], rc: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Apply style names, style files and dictionaries of rcParams, in order, to this thread only.

    Make, draw and save the figure inside the block. Whatever is assigned to `rcParams` there is
    also the thread's own, and ends with the block.
    """
    token = _layer.set(dict(_layer.get() or {}))
    try:
        for style in (*styles, rc or {}):
            matplotlib.style.use(style)  # type: ignore[arg-type]
        yield
    finally:
        _layer.reset(token)
