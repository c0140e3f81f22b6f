"""The file that says a step is complete. It holds the verdict, and all that this rests on."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict

from watchbill.base.file_names import MARKER, RUN_FILES
from watchbill.base.fingerprint import digest
from watchbill.base.spelling import listed
from watchbill.base.text_files import read_bytes, read_text, write_atomically, write_if_changed
from watchbill.config import stored
from watchbill.config.reader import EVERY
from watchbill.observing.basis import Basis
from watchbill.observing.changes import Changes
from watchbill.workdir.catalog import SNAPSHOTS, STATE, CodeRecord, Declared, StepRecord
from watchbill.workdir.made import BY_STEP, Made, is_within_any, stamp

if TYPE_CHECKING:
    from watchbill.base.types import Verdict
VERSION = 2

CACHED: Verdict = {
    "execution": "pass",
    "cached": True,
    "baseline": None,
    "properties": None,
    "error": None,
}

AFTER_RUN = "step_after_run.pickle"
DIFFERENCES = "baseline_diff_summary.json"
VERDICT_MARKERS = {
    ("baseline", "pass"): "baseline_passed.log",
    ("baseline", "fail"): "baseline_failed.log",
    ("properties", "pass"): "property_check_passed.log",
    ("properties", "fail"): "property_check_failed.log",
    ("cf", "pass"): "cf_check_passed.log",
    ("cf", "fail"): "cf_check_failed.log",
}
SIDE_FILES = (AFTER_RUN, DIFFERENCES, *VERDICT_MARKERS.values())  # written along with a verdict

_MOST_RUN_ENDS = 8


class Marker(TypedDict):
    version: int
    verdict: Verdict
    time: float
    attributes: dict[str, str]
    config: str
    options: dict[str, stored.OptionsRead]
    inputs: dict[str, str | None]  # the stamps of the declared ones
    seen: NotRequired[object]  # from version 2: a Basis
    ntasks: NotRequired[int]  # that it ran on
    strays: NotRequired[list[str]]  # the undeclared files that it wrote elsewhere in the suite
    updated: NotRequired[list[str]]  # those that it read first, if `seen` leaves them out
    source: NotRequired[str]  # in version 1: see `Judge.source_digest`


def write_marker(file: str, marker: Marker) -> None:
    write_atomically(file, json.dumps(marker, allow_nan=False).encode() + b"\n")


def run_ends(work_dir: str, directory: str, remember: bool) -> list[int]:
    """When earlier runs ended, in ns: the time that each left on its stream of events."""
    ends, file = set(), f"{work_dir}/{STATE}/run_ends.json"
    with contextlib.suppress(ValueError, TypeError):
        ends = set(map(int, json.loads(read_bytes(file) or b"[]")))
    for place in filter(os.path.isdir, {work_dir, directory}):
        streams = (name for name in os.listdir(place) if name.endswith(RUN_FILES[0]))
        ends.update(os.stat(f"{place}/{name}").st_mtime_ns for name in streams)
    latest = sorted(ends)[-_MOST_RUN_ENDS:]
    if remember and latest:
        os.makedirs(os.path.dirname(file), exist_ok=True)
        write_if_changed(file, json.dumps(latest).encode())
    return latest


def digest_of_files(files: list[str]) -> str:
    return digest(" ".join(sorted(digest(read_bytes(file) or b"") for file in files)))


class Standing(NamedTuple):
    """A step's stored verdict, or else None and why it no longer holds."""

    verdict: Verdict | None
    reason: str = ""
    basis: Basis | None = None
    strays: Sequence[str] = ()
    updated: Sequence[str] = ()


class Judge:
    """Decides whether stored verdicts still hold, reading each shared file once."""

    def __init__(self, work_dir: str, code: dict[str, CodeRecord]) -> None:
        self._work_dir = work_dir
        self._code = code
        self.changes = Changes(f"{work_dir}/{SNAPSHOTS}", self._short)
        self._sources: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self._stamps: dict[str, str | None] = {}
        self._configs: dict[str, stored.StoredConfig] = {}

    def source_digest(self, code: str) -> str:
        """What a marker of version 1 rests on, for want of an observation."""
        if code not in self._sources:
            self._sources[code] = digest_of_files(self._code[code]["files"])
        return self._sources[code]

    def config_digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = digest(read_text(path, "config file"))
        return self._digests[path]

    def config(self, path: str) -> stored.StoredConfig:
        return self._configs.setdefault(path, stored.StoredConfig(path))

    def standing(self, directory: str, step: Declared, name: str = MARKER) -> Standing:
        """`name` is that of the file in `directory` that holds the `Marker`."""
        if (contents := read_bytes(f"{directory}/{name}")) is None:
            return Standing(None)
        try:
            record: Marker = json.loads(contents)
            if record["version"] not in (1, VERSION):
                return Standing(None, "another version of watchbill ran it")
            basis = Basis.from_json(record["seen"]) if record["version"] > 1 else None
            reason = (
                self.changed_options(record["options"], {record["config"]: step["config"]})
                or _changed_attributes(record["attributes"], step["attributes"])
                or self._changed_files(record, step, directory)
                or (self.changes.reason(basis) if basis else self._changed_source(record, step))
            )
            verdict = record["verdict"]
            if basis is None:
                verdict["unwatched"] = ["undeclared files, until it next runs"]
            strays, updated = record.get("strays", ()), record.get("updated", ())
            return Standing(None if reason else verdict, reason, basis, strays, updated)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            return Standing(None, f"its {name} is damaged")

    def _changed_source(self, record: Marker, step: Declared) -> str:
        if record["source"] == self.source_digest(step["code"]):
            return ""
        files = filter(os.path.exists, self._code[step["code"]]["files"])
        newer = [os.path.basename(f) for f in files if os.path.getmtime(f) > record["time"]]
        return f"its source changed{listed(newer)}"

    def is_redeclared(self, basis: Basis, step: StepRecord) -> bool:
        """Whether the code that declares the step has been edited since set-up."""
        code = self._code[step["code"]]
        is_edited = code.get("digest") not in (None, self.source_digest(step["code"]))
        return is_edited and self.changes.is_redeclared(basis)

    def changed_options(self, options: dict[str, stored.OptionsRead], moved: dict[str, str]) -> str:
        """`options` is from `stored.answers_to`, and `moved` gives a config file's new path."""
        for path, read in options.items():
            path = moved.get(path, path)
            if not os.path.exists(path):
                return f"its config file {self._short(path)} is gone"
            if read["digest"] == self.config_digest(path):
                continue
            for section, option, before in read["asked"]:
                (now,) = self.config(path).answers([(section, option)])
                if now == before:
                    continue
                if section == EVERY:
                    return "its config changed"
                if option in (EVERY, ""):
                    return f"the config section [{section}] changed"
                return f"the config option [{section}] {option} changed from {before!r} to {now!r}"
        return ""

    def _changed_files(self, record: Marker, step: Declared, directory: str) -> str:
        for path, before in record["inputs"].items():
            if path.startswith(f"{directory}/"):
                now = stamp(path, directory)
            elif (now := self._stamps.get(path)) is None:
                now = self._stamps[path] = stamp(path)
            if now != before:
                return f"its input {self._short(path)} {'changed' if now else 'is gone'}"
        outputs = step["made"]
        if trees := set(filter(os.path.isdir, outputs)):
            made = Made(directory).files.items()
            outputs = outputs + [
                p for p, e in made if e.origin == BY_STEP and is_within_any(p, trees)
            ]
        for path in outputs:
            if not (os.path.exists(path) or (path not in step["made"] and os.path.islink(path))):
                return f"its output {self._short(path)} is gone"
        return ""

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self._work_dir}/")


def _changed_attributes(before: dict[str, str], now: dict[str, str]) -> str:
    if before == now:
        return ""
    names = sorted(name for name in before | now if before.get(name) != now.get(name))
    return f"its attributes changed{listed(names)}"
