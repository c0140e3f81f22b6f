"""Config files in the work directory, written again by each set-up with users' edits kept.

Beside each is a hidden copy as it would be with no edits. An edit is a difference from that.
"""

from __future__ import annotations

import os

from watchbill.base.errors import Refusal
from watchbill.base.fingerprint import digest
from watchbill.base.spelling import nearest
from watchbill.base.text_files import read_bytes, write_atomically, write_if_changed
from watchbill.config import Config
from watchbill.config.layered import Layers, render
from watchbill.config.reader import Entry, Key
from watchbill.config.stored import StoredConfig
from watchbill.model.member import inside_work_dir
from watchbill.workdir.made import Made

_HEADER = (
    "# watchbill config, version 1. Edit it freely: setting up again keeps what you change.\n\n"
)
_EDITED = "edited in the work directory"


def _unedited_copy(path: str) -> str:
    directory, name = os.path.split(path)
    return f"{directory}/.{name}.unedited"


def remove_configs(made: Made) -> None:
    """Those that set-up wrote in the directory. One that has been edited is set aside."""
    for name in os.listdir(made.directory):
        path = f"{made.directory}/{name[1:].removesuffix('.unedited')}"
        if (copy := f"{made.directory}/{name}") == _unedited_copy(path):
            if read_bytes(path) == read_bytes(copy):
                os.unlink(path)
            elif os.path.lexists(path):
                made.set_aside(path, "was edited, so cleaning keeps it")
            os.unlink(copy)


class ConfigFiles:
    def __init__(self, work_dir: str, user_file: str | None) -> None:
        self._work_dir = work_dir
        self._user_file = user_file
        self._configs: dict[str, Config] = {}
        self._previous: dict[str, bytes | None] = {}
        self._overruled: set[str] = set()

    def adopt(self, config: Config, beneath: Layers) -> None:
        """Give a config its place, the layers that it inherits and the edits made to its file."""
        assert config.filepath is not None
        path = f"{self._work_dir}/{inside_work_dir(config.filepath, 'a config file')}"
        if self._configs.get(path) is config:
            return
        if self._configs.setdefault(path, config) is not config:
            raise Refusal(
                f"two different configs would be written to {path}",
                "share one object between them, or give each its own filepath",
            )
        own = config.inherited
        config.path = config.asked.path = path
        if own.defaults or own.user:
            beneath = Layers(beneath.defaults | own.defaults, own.user | beneath.user)
        config.inherit(beneath)
        config.inherit(beneath, self._edits(config))

    def note_misspelt_options(self) -> None:
        """The user's file may add options, so one that resembles a known one is only noted."""
        if self._user_file is None:
            return
        known: set[Key] = set()
        given: set[Key] = set()
        for config in self._configs.values():
            layers = config.layers()
            known.update(layers.defaults)
            given.update(k for k, entry in layers.user.items() if entry.source == self._user_file)
        for section, option in sorted(given - known):
            others = (name for place, name in known - given if place == section)
            if meant := nearest(option, others):
                print(
                    f"note: [{section}] {option} in {self._user_file} is not among the defaults; "
                    f"did you mean '{meant}'?"
                )

    def write(self) -> dict[str, str]:
        """Returns each file's digest as it would be with no edits."""
        digests = {}
        for path, config in self._configs.items():
            text = _HEADER + render(config.entries(edited=False))
            digests[path] = digest(text)
            unedited, previous = text.encode(), self._previous[path]
            if previous is None:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                write_atomically(_unedited_copy(path), unedited)
                write_atomically(path, unedited)
            elif unedited != previous or path in self._overruled:
                write_if_changed(path, (_HEADER + render(config.entries())).encode())
                write_atomically(_unedited_copy(path), unedited)
        return digests

    def _edits(self, config: Config) -> dict[Key, Entry]:
        path = config.path
        current = read_bytes(path)
        previous = None if current is None else read_bytes(_unedited_copy(path))
        self._previous[path] = previous
        if current == previous:
            return {}
        if previous is None:
            raise Refusal(
                f"set-up would write over {path}, which it did not make",
                "move that file, or use another work directory",
            )
        before = StoredConfig(_unedited_copy(path)).entries()
        wanted = config.entries()
        edits = {}
        for key, entry in StoredConfig(path).entries().items():
            old = before[key].value if key in before else None
            if key[1] and entry.value == old:
                continue
            if key[1] and self._is_newly_asked_for(wanted.get(key), old):
                print(
                    f"note: [{key[0]}] {key[1]} in {self._user_file} replaces your edit to {path}"
                )
                self._overruled.add(path)
            elif key[1] or key not in before:
                lines = entry.comment.splitlines(keepends=True)
                comment = "".join(line for line in lines if not line.startswith("# source: "))
                edits[key] = Entry(entry.value, _EDITED, comment)
                edits.setdefault((key[0], ""), before.get((key[0], ""), Entry(None, _EDITED)))
        return dict(sorted(edits.items(), key=lambda item: bool(item[0][1])))

    def _is_newly_asked_for(self, entry: Entry | None, old: str | None) -> bool:
        return entry is not None and entry.source == self._user_file and entry.value != old
