"""The file that says a step is complete. It holds the verdict, and all that this rests on."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, NamedTuple, NotRequired, TypedDict

from watchbill.base.fingerprint import digest
from watchbill.base.spelling import listed
from watchbill.base.text_files import read_bytes, read_text, write_atomically
from watchbill.config import stored
from watchbill.config.reader import EVERY
from watchbill.observing.basis import Basis
from watchbill.observing.changes import Changes
from watchbill.workdir.catalog import SNAPSHOTS, CodeRecord, StepRecord
from watchbill.workdir.made import stamp

Verdict = Any

MARKER = "polaris_step_complete.log"
VERSION = 2

AFTER_RUN = "step_after_run.pickle"
DIFFERENCES = "baseline_diff_summary.json"
VERDICT_MARKERS = {
    ("baseline", "pass"): "baseline_passed.log",
    ("baseline", "fail"): "baseline_failed.log",
    ("properties", "pass"): "property_check_passed.log",
    ("properties", "fail"): "property_check_failed.log",
}
SIDE_FILES = (AFTER_RUN, DIFFERENCES, *VERDICT_MARKERS.values())  # written along with a verdict
RUN_FILES = ("_events.jsonl", "_results.json", "_output_for_pr.md")  # after the suite's name


class Marker(TypedDict):
    version: int
    verdict: Verdict
    time: float
    attributes: dict[str, str]
    config: str
    options: dict[str, stored.OptionsRead]
    inputs: dict[str, str | None]  # the stamps of the declared ones
    seen: NotRequired[object]  # from version 2: a Basis
    source: NotRequired[str]  # in version 1: see `Judge.source_digest`


def write_marker(directory: str, marker: Marker) -> None:
    write_atomically(f"{directory}/{MARKER}", json.dumps(marker, allow_nan=False).encode() + b"\n")


def last_run_ended(directory: str) -> int:
    """In ns. Whatever a killed attempt wrote is no newer than the last event of its run."""
    with contextlib.suppress(FileNotFoundError), os.scandir(directory) as entries:
        streams = (entry for entry in entries if entry.name.endswith(RUN_FILES[0]))
        return max((entry.stat().st_mtime_ns for entry in streams), default=0)
    return 0


class Standing(NamedTuple):
    """A step's stored verdict, or else None and why it no longer holds."""

    verdict: Verdict | None
    reason: str = ""
    basis: Basis | None = None


class Judge:
    """Decides whether stored verdicts still hold, reading each shared file once."""

    def __init__(self, work_dir: str, code: dict[str, CodeRecord]) -> None:
        self._work_dir = work_dir
        self._code = code
        self._changes = Changes(f"{work_dir}/{SNAPSHOTS}", self._short)
        self._sources: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self._stamps: dict[str, str | None] = {}
        self._configs: dict[str, stored.StoredConfig] = {}

    def source_digest(self, code: str) -> str:
        """What a marker of version 1 rests on, for want of an observation."""
        if code not in self._sources:
            contents = (read_bytes(file) or b"" for file in self._code[code]["files"])
            self._sources[code] = digest(" ".join(sorted(map(digest, contents))))
        return self._sources[code]

    def config_digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = digest(read_text(path, "config file"))
        return self._digests[path]

    def config(self, path: str) -> stored.StoredConfig:
        return self._configs.setdefault(path, stored.StoredConfig(path))

    def standing(self, directory: str, step: StepRecord) -> Standing:
        if (contents := read_bytes(f"{directory}/{MARKER}")) is None:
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
                or (self._changes.reason(basis) if basis else self._changed_source(record, step))
            )
            verdict = record["verdict"]
            if basis is None:
                verdict["unwatched"] = ["undeclared files, until it next runs"]
            return Standing(None if reason else verdict, reason, basis)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            return Standing(None, f"its {MARKER} is damaged")

    def _changed_source(self, record: Marker, step: StepRecord) -> str:
        if record["source"] == self.source_digest(step["code"]):
            return ""
        files = filter(os.path.exists, self._code[step["code"]]["files"])
        newer = [os.path.basename(f) for f in files if os.path.getmtime(f) > record["time"]]
        return f"its source changed{listed(newer)}"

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

    def _changed_files(self, record: Marker, step: StepRecord, directory: str) -> str:
        for path, before in record["inputs"].items():
            if path.startswith(f"{directory}/"):
                now = stamp(path, directory)
            elif (now := self._stamps.get(path)) is None:
                now = self._stamps[path] = stamp(path)
            if now != before:
                return f"its input {self._short(path)} {'changed' if now else 'is gone'}"
        for path in step["made"]:
            if not os.path.exists(path):
                return f"its output {self._short(path)} is gone"
        return ""

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self._work_dir}/")


def _changed_attributes(before: dict[str, str], now: dict[str, str]) -> str:
    if before == now:
        return ""
    names = sorted(name for name in before | now if before.get(name) != now.get(name))
    return f"its attributes changed{listed(names)}"
