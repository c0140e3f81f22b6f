"""Judges what a piece did to its worker's directory and environment."""

from __future__ import annotations

import os
from collections.abc import Iterable

from watchbill.base.errors import Refusal
from watchbill.process.importing import is_importing


class Guard:
    """Many libraries set variables as they are imported. That is no fault of the piece."""

    def __init__(self) -> None:
        self._by_imports: dict[bytes, bool] = {}  # of the variables that Python has set

    def allow(self, names: Iterable[str]) -> None:
        """Variables that watchbill itself is about to set."""
        self._by_imports.update(dict.fromkeys(map(os.fsencode, names), True))

    def note_variable(self, name: str | bytes) -> None:
        self._by_imports[os.fsencode(name)] = is_importing()

    def judge(self, directory: bytes, variables: list[bytes], imported: bool) -> Refusal | None:
        if directory:
            return Refusal(
                f"the piece left its worker's directory changed to {os.fsdecode(directory)}",
                "use absolute paths, or run the piece with pool.options(fresh=True)",
            )
        by_imports, self._by_imports = self._by_imports, {}
        # C code goes unnoted. It is forgiven a new variable if something was being imported.
        changed = [
            name
            for name in variables
            if not by_imports.get(name, imported and name not in os.environb)
        ]
        if changed:
            self._by_imports = by_imports
            names = ", ".join(map(os.fsdecode, changed))
            return Refusal(
                f"the piece left its worker's environment changed: {names}",
                "pass env= to the subprocess, or run the piece with pool.options(fresh=True)",
            )
        return None
