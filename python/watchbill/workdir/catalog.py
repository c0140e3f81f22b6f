"""Everything set up in a work directory, as plain data that needs none of the users' modules."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

from watchbill.base.bytecode import drop_stale_bytecode
from watchbill.base.errors import Refusal
from watchbill.base.text_files import read_bytes, write_if_changed

STATE = ".watchbill"
SNAPSHOTS = f"{STATE}/code"
VERSION = 1
_FILE = f"{STATE}/catalog.json"

Table = dict[str, dict[str, Any]]


@dataclass
class Catalog:
    work_dir: str
    suites: Table = field(default_factory=dict)  # tasks, provenance
    tasks: Table = field(default_factory=dict)  # name, steps, steps_to_run, config, ...
    steps: Table = field(default_factory=dict)  # plan (its fields there), attributes, code, ...
    code: Table = field(default_factory=dict)  # what a set of steps imports, and its source files
    shared: Table = field(default_factory=dict)
    configs: dict[str, str] = field(default_factory=dict)  # each file's digest as set-up left it
    files_recorded: bool = False  # whether each directory has a whole record of who made what
    # What configure() and setup() did: the user's functions that ran, and the files written.
    ran: dict[str, list[tuple[str, int]]] | None = None
    written: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, work_dir: str) -> Catalog | None:
        path = os.path.join(work_dir, _FILE)
        if (contents := read_bytes(path)) is None:
            return None
        try:
            fields = json.loads(contents)
            if fields.pop("version") == VERSION:
                return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise Refusal(
            f"{path} is damaged, or from another version of watchbill",
            "delete that file and set up again; finished steps stay finished",
        )

    @classmethod
    def find(cls, directory: str) -> Catalog | None:
        """The catalog of the work directory that `directory` is in."""
        while (catalog := cls.read(directory)) is None:
            if directory == os.path.dirname(directory):
                return None
            directory = os.path.dirname(directory)
        if catalog.work_dir != directory:
            raise Refusal(
                f"{directory} was set up as {catalog.work_dir}, and its steps would write there",
                "set it up again where it now is",
            )
        return catalog

    def refresh_code(self) -> None:
        files = {file for code in self.code.values() for file in code["files"]}
        drop_stale_bytecode(file for file in files if "/site-packages/" not in file)

    def write(self) -> None:
        used = {step["code"] for step in self.steps.values()}
        self.code = {key: code for key, code in self.code.items() if key in used}
        used = {key for step in self.steps.values() for key in step["plan"].get("shared", ())}
        self.shared = {key: entry for key, entry in self.shared.items() if key in used}
        text = json.dumps({"version": VERSION, **vars(self)}, separators=(",", ":"))
        write_if_changed(os.path.join(self.work_dir, _FILE), text.encode())
