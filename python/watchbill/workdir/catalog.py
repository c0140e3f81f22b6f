"""Everything set up in a work directory, as plain data that needs none of the users' modules."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NotRequired, TypedDict

from watchbill.base.bytecode import drop_stale_bytecode
from watchbill.base.errors import Refusal
from watchbill.base.text_files import read_bytes, write_if_changed

if TYPE_CHECKING:
    from watchbill.base.types import SetUpSuite, SetUpTasks, SharedEntry, StepEntry
    from watchbill.config.stored import OptionsRead

STATE = ".watchbill"
SNAPSHOTS = f"{STATE}/code"
RECIPES = f"{STATE}/shared"  # of shared inputs, if too large for the catalog
VERSION = 1
_FILE = f"{STATE}/catalog.json"


class SetUpCall(TypedDict):
    """How to repeat a set-up."""

    directory: str
    keywords: SetUpTasks | SetUpSuite


class SuiteRecord(TypedDict):
    tasks: list[str]
    config: str
    provenance: dict[str, str]
    call: NotRequired[SetUpCall | None]


class TaskRecord(TypedDict):
    name: str
    suite: str  # that last set it up
    config: str
    steps: dict[str, str]  # paths, by name
    steps_to_run: list[str]
    option: str  # the text of its `steps_to_run` option at set-up


class Declared(TypedDict):
    """A step as it is now set up, which its stored verdict is held against."""

    config: str
    attributes: dict[str, str]  # a digest of each
    code: str  # a key of `Catalog.code`
    made: list[str]  # its outputs, as it names them


class StepRecord(Declared):
    plan: StepEntry
    suite: str
    component: str
    cached: bool
    from_setup: list[str]  # the outputs that its setup() writes
    options: NotRequired[dict[str, OptionsRead]]  # by its setup()


class CodeRecord(TypedDict):
    """What must be imported to unpickle a set of steps, and the source files that leads to."""

    files: list[str]
    digest: NotRequired[str]  # of those files at set-up
    imports: dict[str, str | None]  # a module's file, if it cannot be found by its name
    path: list[str]


@dataclass
class Catalog:
    work_dir: str
    suites: dict[str, SuiteRecord] = field(default_factory=dict)
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    steps: dict[str, StepRecord] = field(default_factory=dict)
    code: dict[str, CodeRecord] = field(default_factory=dict)
    shared: dict[str, SharedEntry] = field(default_factory=dict)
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
        used = {key for step in self.steps.values() for key in step["plan"].get("shared") or ()}
        self.shared = {key: entry for key, entry in self.shared.items() if key in used}
        text = json.dumps({"version": VERSION, **vars(self)}, separators=(",", ":"))
        write_if_changed(os.path.join(self.work_dir, _FILE), text.encode())
