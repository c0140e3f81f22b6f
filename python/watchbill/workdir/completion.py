"""The file that says a step is complete. It holds the verdict, and all that this rests on."""

from __future__ import annotations

import json
import os
import stat
import time
from typing import Any

from watchbill.config import stored
from watchbill.config.reader import EVERY
from watchbill.fingerprint import digest
from watchbill.text_files import read_bytes, read_text, write_atomically

MARKER = "polaris_step_complete.log"
VERSION = 1
_LARGEST_HASHED = 2**20


def stamp(path: str, own_directory: str | None = None) -> str | None:
    """Changes when a file or anything in a directory does; None if there is none.

    Set-up may write a step's own small files afresh each time, so those count by their contents.
    """
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            files = (f"{top}/{name}" for top, _, names in os.walk(path) for name in names)
            return digest(repr(sorted((file, stamp(file, own_directory)) for file in files)))
        is_own = own_directory is not None and path.startswith(f"{own_directory}/")
        if is_own and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_HASHED:
            return digest(read_bytes(path) or b"")
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


def options_read() -> dict[str, Any]:
    """By config file: its digest, and each question that this process put to it with the answer."""
    read = {}
    for config in stored.opened:
        if config.is_loaded and (questions := sorted(config.asked)):
            answers = config.answers(questions)
            asked = [[*key, answer] for key, answer in zip(questions, answers, strict=True)]
            read[config.path] = {"digest": config.digest, "asked": asked}
    return read


def count_all_as_read(path: str) -> None:
    """For when the step forks, since what its children read is out of sight."""
    stored.stored_config(path).asked.add((EVERY, EVERY))


def write_marker(directory: str, verdict: dict[str, Any], basis: dict[str, Any]) -> None:
    record = {"version": VERSION, "verdict": verdict, "time": time.time(), **basis}
    write_atomically(f"{directory}/{MARKER}", json.dumps(record, allow_nan=False).encode() + b"\n")


class Judge:
    """Decides whether stored verdicts still hold, reading each shared file once."""

    def __init__(self, work_dir: str, code: dict[str, dict[str, Any]]) -> None:
        self._work_dir = work_dir
        self._code = code
        self._sources: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self._stamps: dict[str, str | None] = {}
        self._configs: dict[str, stored.StoredConfig] = {}

    def source_digest(self, code: str) -> str:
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

    def verdict(self, directory: str, step: dict[str, Any]) -> tuple[dict[str, Any] | None, str]:
        """The step's stored verdict, or else None and why it no longer holds."""
        if (contents := read_bytes(f"{directory}/{MARKER}")) is None:
            return None, ""
        try:
            record = json.loads(contents)
            if record["version"] != VERSION:
                return None, "another version of watchbill ran it"
            reason = (
                self._changed_source(record, step)
                or self._changed_options(record, step)
                or _changed_attributes(record["attributes"], step["attributes"])
                or self._changed_files(record, step, directory)
            )
            return (None, reason) if reason else (record["verdict"], "")
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            return None, f"its {MARKER} is damaged"

    def _changed_source(self, record: dict[str, Any], step: dict[str, Any]) -> str:
        if record["source"] == self.source_digest(step["code"]):
            return ""
        files = filter(os.path.exists, self._code[step["code"]]["files"])
        newer = [os.path.basename(f) for f in files if os.path.getmtime(f) > record["time"]]
        return f"its source changed{_listed(newer)}"

    def _changed_options(self, record: dict[str, Any], step: dict[str, Any]) -> str:
        for path, read in record["options"].items():
            if path == record["config"]:
                path = step["config"]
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

    def _changed_files(self, record: dict[str, Any], step: dict[str, Any], directory: str) -> str:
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
    return f"its attributes changed{_listed(names)}"


def _listed(names: list[str]) -> str:
    return f" ({', '.join(names[:3])}{', ...' if names[3:] else ''})" if names else ""
