"""Putting a step's directory back as it was before the step first ran, and recording what it makes.

What the step made is deleted, and what it edited in place is restored from a copy. The outputs of
its finished pieces, and its outputs outside its directory, are only moved out of sight, since they
may be wanted again.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping

from watchbill.errors import Refusal
from watchbill.fingerprint import digest
from watchbill.observing.journal import FILE_PREFIX, Seen
from watchbill.replacing import remove, replacing
from watchbill.text_files import read_bytes
from watchbill.workdir.made import (
    ANY_STATE,
    AS_INPUT,
    BY_STEP,
    BY_WATCHBILL,
    DIRECTORY,
    Made,
    is_within,
    print_note,
    state_of,
    tree,
)

HIDDEN = ".watchbill-earlier"  # in the step's directory: the copies, and the outputs out of sight
EDITED = "edited by the step: "  # and then the file's origin before that, if it had one

_NOT_AS_LEFT = "holds what may be the user's"  # a state that no file has


def hiding_place(home: str, path: str) -> str:
    if is_within(path, home):
        return f"{home}/{HIDDEN}/{digest(path.removeprefix(home))}"
    directory, name = os.path.split(path)
    return f"{directory}/.{name[:200]}{HIDDEN}"  # on the same file system


def hide(home: str, path: str) -> None:
    os.makedirs(os.path.dirname(hidden := hiding_place(home, path)), exist_ok=True)
    shutil.move(path, hidden)


def bring_back(home: str, path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    shutil.move(hiding_place(home, path), path)


def require_own(made: Made, step: str, output: str) -> None:
    """Refuses an output that is someone else's file, reached by way of a linked directory."""
    home = made.directory
    if not is_within(output, home) or os.path.dirname(output) == home or output in made.files:
        return
    real = os.path.join(os.path.realpath(os.path.dirname(output)), os.path.basename(output))
    if os.path.lexists(real) and not is_within(real, os.path.realpath(home)):
        raise Refusal(
            f"the output {output} of step '{step}' would overwrite {real}, by way of a link",
            "give the output another name, or take the input with copy=True",
        )


class StepFiles:
    def __init__(self, home: str, tell: Callable[[str], None] = print_note) -> None:
        self.home = home
        self.made = Made(home, tell)
        self._real_home = os.path.realpath(home)
        self._outputs: list[str] = []
        self._inputs: set[str] = set()
        self._hidden: set[str] = set()
        self._copied: list[str] = []
        self._before: dict[str, dict[str, str | None]] = {}  # outputs that were left in place

    def journals(self) -> list[str]:
        names = os.listdir(self.home)
        return [f"{self.home}/{name}" for name in sorted(names) if name.startswith(FILE_PREFIX)]

    def recover(self, outputs: list[str], ended: int | None) -> None:
        """Record what a killed attempt made. A file that is newer than `ended` has been edited."""
        if journals := self.journals():
            self._outputs = outputs
            self._record(Seen.of(b"", [read_bytes(file) or b"" for file in journals]), ended)

    def restore_originals(self) -> None:
        """Of the files that the step edited. If the user has too, that is the new original."""
        made = self.made
        for path, (origin, state) in list(made.files.items()):
            if origin.startswith(EDITED):
                if state_of(path) in (state, None) and os.path.lexists(
                    hiding_place(self.home, path)
                ):
                    bring_back(self.home, path)
                    state = None
                remove(hiding_place(self.home, path))
                made.note(path, origin.removeprefix(EDITED), state)
                if origin == EDITED:
                    del made.files[path]

    def _take_away(self, wanted: Collection[str], inputs: Collection[str]) -> None:
        """What earlier attempts made. Files that are `wanted` are only hidden."""
        made = self.made
        for path, (origin, state) in sorted(made.files.items(), reverse=True):
            if origin != BY_STEP or (path in inputs and path not in self._outputs):
                continue
            if state == DIRECTORY and not is_within(path, self.home):
                made.discard(path)
            elif path not in wanted or state == DIRECTORY:
                remove(hiding_place(self.home, path))
                made.clear(path, "the step's next attempt")
            elif made.is_as_left(path):
                hide(self.home, path)
                self._hidden.add(path)
            elif os.path.lexists(path):
                made.clear(path, "the step's next attempt")
            elif os.path.lexists(hiding_place(self.home, path)):  # by an attempt that was killed
                self._hidden.add(path)

    def prepare(
        self,
        step: str,
        outputs: list[str],
        inputs: list[str],
        links: Mapping[str, str],
        finished: Collection[str],
    ) -> None:
        """`inputs` are kept even where they are outputs too. `finished` are its pieces' files."""
        made = self.made
        self._outputs = outputs
        outside = (path for path in outputs if not is_within(path, self.home))
        self._take_away({*finished, *outside}, set(inputs) - links.keys())
        for path, target in links.items():
            if state_of(path) is None:
                made.link(target, path, AS_INPUT)

        for path in filter(os.path.lexists, outputs):
            if path in links and os.path.islink(path) and os.path.isfile(path):
                continue
            overlaps = any(is_within(path, each) or is_within(each, path) for each in inputs)
            is_theirs = os.path.isdir(path) and not is_within(
                os.path.realpath(path), self._real_home
            )
            require_own(made, step, path)
            if overlaps or is_theirs or is_within(self.home, path):
                self._before[path] = versions(path)
            else:
                made.clear(path, f"an output of step '{step}'")
        self._keep_originals(inputs)
        for path in links.keys() & set(outputs):
            if os.path.islink(path) and os.path.isfile(path):  # it edits a copy of its own
                with replacing(path, sole_writer=True) as partial:
                    shutil.copyfile(path, partial)
                made.note(path, BY_STEP, ANY_STATE)
        made.save()
        self._inputs = set(inputs)

    def require_rewritten(self) -> None:
        """An output that an earlier attempt left must not pass for this one's work."""
        for path in self._outputs:
            is_hidden = not os.path.lexists(path) and any(is_within(p, path) for p in self._hidden)
            is_untouched = path in self._before and self._before[path] == versions(path)
            if is_hidden or (is_untouched and path not in self._inputs):
                raise Refusal(
                    f"its output {path} is left from before: this run did not write it",
                    "write every declared output each time that the step runs",
                )

    def settle(self, seen: Seen, outputs: list[str], passed: bool) -> None:
        """Record the attempt's work. After a failure, what was hidden and not replaced returns."""
        for path in self._hidden:
            if os.path.lexists(hidden := hiding_place(self.home, path)):
                if passed or os.path.lexists(path):
                    remove(hidden)
                else:
                    above = [each for each in _directories_of(path) if not os.path.lexists(each)]
                    bring_back(self.home, path)
                    seen.made.update(above)
        # A program that cannot be observed has still made the outputs that were not there before.
        for output in self._outputs:
            if output not in self._before:
                seen.made.update(tree(output))
        for path in self._copied:
            if state_of(path) == state_of(hiding_place(self.home, path)):
                remove(hiding_place(self.home, path))
            else:
                seen.changed.add(path)
        self._outputs = outputs
        self._record(seen, None)
        if self._hidden or self._copied:
            with contextlib.suppress(OSError):
                os.rmdir(f"{self.home}/{HIDDEN}")

    def own_name(self, path: str) -> str | None:
        """The path as the record has it, if it is in the step's directory or among its outputs."""
        if is_within(path, self._real_home):
            return self.home + path.removeprefix(self._real_home)
        is_own = is_within(path, self.home) or any(is_within(path, top) for top in self._outputs)
        return path if is_own else None

    def _own(self, paths: Iterable[str]) -> set[str]:
        return {name for path in paths if (name := self.own_name(path)) and name != self.home}

    def _record(self, seen: Seen, ended: int | None) -> None:
        made = self.made
        new, changed = self._own(seen.made), self._own(seen.changed)
        for path in new | changed:
            origin = made.origin(path) or ""
            if origin != BY_STEP and os.path.lexists(hiding_place(self.home, path)):
                made.note(path, EDITED + origin.removeprefix(EDITED), _state_by(path, ended))
            elif origin in (BY_STEP, AS_INPUT) or (path in new and origin != BY_WATCHBILL):
                made.note(path, BY_STEP, _state_by(path, ended))
        # A step that unpacks a file of the user's, and deletes it, leaves the only copy of its data.
        if any(path not in made.files and path not in new for path in self._own(seen.removed)):
            for path in new - set(self._outputs):
                if state_of(path) != DIRECTORY:
                    made.note(path, BY_STEP, _NOT_AS_LEFT)
        for path, (origin, state) in list(made.files.items()):
            if origin == BY_STEP and (state is None or path in self._hidden):
                if not os.path.lexists(path) and not os.path.lexists(hiding_place(self.home, path)):
                    del made.files[path]
        made.save()
        for file in self.journals():
            os.unlink(file)

    def _keep_originals(self, inputs: list[str]) -> None:
        """Of what it may edit in place: set-up's copies, and inputs that are outputs too."""
        placed = (
            path
            for path, (origin, _) in self.made.files.items()
            if origin not in (BY_STEP, BY_WATCHBILL, AS_INPUT) and is_within(path, self.home)
            if path in inputs or path in self._outputs
        )
        both = (path for each in self._before.values() for path in each)
        files = {file for path in placed for file in tree(path)}
        files.update(path for path in both if any(is_within(path, each) for each in inputs))
        for path in sorted(files):
            if os.path.isfile(path) and not os.path.islink(path):
                os.makedirs(os.path.dirname(copy := hiding_place(self.home, path)), exist_ok=True)
                with replacing(copy, sole_writer=True) as partial:
                    shutil.copy2(path, partial)
                self._copied.append(path)


def versions(path: str) -> dict[str, str | None]:
    """Of the path and all that is in it. They change whenever a file is written."""
    # A copy may keep its original's time of modification, but not its time of change.
    paths = [
        each.replace("/./", "/").removesuffix("/.") for each in tree(f"{path}/.") or tree(path)
    ]
    return {each: f"{state_of(each)} {os.lstat(each).st_ctime_ns}" for each in paths}


def _state_by(path: str, ended: int | None) -> str | None:
    state = state_of(path)
    if ended is None or state in (None, DIRECTORY) or os.lstat(path).st_mtime_ns <= ended:
        return state
    return _NOT_AS_LEFT


def _directories_of(path: str) -> Iterable[str]:
    while (path := os.path.dirname(path)) != "/":
        yield path
