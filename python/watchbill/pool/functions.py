"""A group's function in a worker, where each piece must find it as it was when it was submitted."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

from watchbill import _core
from watchbill.pool.witness import Walk

_SMALLEST_MAPPED = 512 << 10
_ALIGNMENT = 64
_MOST_WALKS = 16
_BROKEN = _core.Witness()
_BROKEN.broken = True


class Function:
    """`is_shared` says whether several threads may call it at once."""

    def __init__(self, pickled: bytes, buffers: list[bytes], is_shared: bool) -> None:
        self._copies = _Copies(pickled, buffers)
        # Looking for a change is quicker than loading again, unless most pieces make one.
        self._walks_left = 0 if is_shared or self._copies.is_mapped else _MOST_WALKS
        self._is_mutable = False

    def load(self) -> tuple[Callable[..., Any], _core.Witness | None]:
        """A new copy, and a witness that holds until a piece has changed it, if any piece could."""
        function = self._copies.load()
        if not self._is_mutable or self._walks_left:
            walk = Walk(function)
            if not walk.is_mutable:
                return function, None
            self._is_mutable = True
            if self._walks_left and not walk.witness.broken:
                self._walks_left -= 1
                return function, walk.witness
            self._walks_left = 0
        return function, _BROKEN


class _Copies:
    """Large arrays are mapped privately, so that only the pages written to are ever copied."""

    def __init__(self, pickled: bytes, buffers: list[bytes]) -> None:
        self._pickled = pickled
        self.is_mapped = sum(map(len, buffers)) >= _SMALLEST_MAPPED
        self._buffers = [] if self.is_mapped else buffers
        self._extents: list[slice] = []
        if self.is_mapped:
            self._file = open(_core.memory_file("watchbill-function"), "wb")  # noqa: SIM115
            _core.reserve_huge_pages(self._file.fileno(), sum(map(len, buffers)))
            for buffer in buffers:
                start = self._file.seek(-self._file.tell() % _ALIGNMENT, 1)
                self._extents.append(slice(start, start + self._file.write(buffer)))
            self._file.flush()

    def __del__(self) -> None:
        if self._extents:
            self._file.close()

    def load(self) -> Callable[..., Any]:
        buffers: list[Any] = [bytearray(each) for each in self._buffers]
        if self.is_mapped:
            memory = _core.map_privately(self._file.fileno())
            buffers = [memory[extent] for extent in self._extents]
        function: Callable[..., Any] = pickle.loads(self._pickled, buffers=buffers)
        return function
