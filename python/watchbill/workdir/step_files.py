"""Putting a step's directory back as it was before the step first ran, and recording what it makes.

What the step made is deleted, and what it edited in place is restored from a copy. The outputs of
its finished pieces, and its outputs outside its directory, are only moved out of sight, since they
may be wanted again.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from watchbill.base.errors import Refusal
from watchbill.base.fingerprint import digest
from watchbill.base.replacing import remove, replacing
from watchbill.base.text_files import read_bytes
from watchbill.observing.journal import FILE_PREFIX, Seen
from watchbill.workdir.made import (
    AS_INPUT,
    BY_SETUP_METHOD,
    BY_STEP,
    BY_WATCHBILL,
    DIRECTORY,
    Made,
    directories_of,
    is_within,
    is_within_any,
    print_note,
    spare_name,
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


def written_by(
    home: str, outputs: Iterable[str], inputs: Collection[str], ended: int
) -> Iterator[str]:
    """A step that `ended` unobserved had by then written each output that is no input too."""
    for output in outputs:
        is_shared = os.path.isdir(output) and not is_within(output, home)
        if is_shared or any(is_within(each, output) or is_within(output, each) for each in inputs):
            continue
        for path in tree(output):
            if os.path.isdir(path) or os.lstat(path).st_mtime_ns <= ended:
                yield path


class StepFiles:
    """An attempt calls `recover`, `restore_originals` and `prepare`, and at its end `settle`."""

    def __init__(self, home: str, tell: Callable[[str], None] = print_note) -> None:
        self.home = home
        self.made = Made(home, tell)
        self._real_home = os.path.realpath(home)
        self._outputs: set[str] = set()
        self._inputs: set[str] = set()
        self._hidden: set[str] = set()
        self._copied: set[str] = set()
        self._before: dict[str, dict[str, str]] = {}  # the outputs that were left in place

    def journals(self) -> list[str]:
        names = (name for name in os.listdir(self.home) if name.startswith(FILE_PREFIX))
        return [f"{self.home}/{name}" for name in sorted(names)]

    def recover(self, outputs: Iterable[str], ends: list[int]) -> None:
        """Record what a killed attempt made. A file that is newer than its run has been edited.

        `ends` are the times at which earlier runs ended.
        """
        self._outputs = set(outputs)
        if journals := self.journals():
            seen = Seen.of(b"", [read_bytes(file) or b"" for file in journals])
            written = self._own(seen.made | seen.changed)
            copied = {path for path in written if os.path.lexists(hiding_place(self.home, path))}
            killed = max(os.stat(file).st_mtime_ns for file in journals)
            ended = min((end for end in ends if end >= killed), default=0)
            self._record(seen, journals, copied, ended)

    def restore_originals(self) -> None:
        """Of the files that the step edited. If the user has since, that is the new original."""
        made = self.made
        for path, (origin, state) in list(made.files.items()):
            if not origin.startswith(EDITED):
                continue
            copy = hiding_place(self.home, path)
            if state_of(path) in (state, None) and os.path.lexists(copy):
                bring_back(self.home, path)
                state = None
            elif state == _NOT_AS_LEFT:
                self._give_back(path)
            remove(copy)
            made.note(path, origin.removeprefix(EDITED), state)
            if origin == EDITED:
                del made.files[path]

    def prepare(
        self, step: str, inputs: set[str], links: Mapping[str, str], finished: Collection[str]
    ) -> None:
        """`inputs` are kept even where they are outputs too. `finished` are its pieces' files."""
        made, self._inputs = self.made, inputs
        outside = (path for path in self._outputs if not is_within(path, self.home))
        self._take_away({*finished, *outside}, inputs - links.keys() - self._outputs)
        for path, target in links.items():
            if state_of(path) is None:
                made.link(target, path, AS_INPUT)
                earlier = time.time() - 1  # only a link from before the attempt guards its target
                os.utime(path, (earlier, earlier), follow_symlinks=False)

        present = sorted(filter(os.path.lexists, self._outputs))
        above_inputs = {top for each in inputs for top in directories_of(each)} if present else ()
        for path in present:
            require_own(made, step, path)
            is_ours = is_within(os.path.realpath(path), self._real_home) or not os.path.isdir(path)
            if path in links and os.path.islink(path) and os.path.isfile(path):
                with replacing(path, sole_writer=True) as partial:  # it edits a copy of its own
                    shutil.copyfile(path, partial)
                made.note(path, BY_STEP)
            elif is_within_any(path, inputs) or path in above_inputs or not is_ours:
                self._before[path] = versions(path)
            elif not is_within(self.home, path):
                made.clear(path, f"an output of step '{step}'")
        self._keep_originals()
        made.save()

    def require_rewritten(self) -> None:
        """An output that an earlier attempt left must not pass for this one's work."""
        hidden = self._hidden.union(*map(directories_of, self._hidden))
        untouched = {path for path, before in self._before.items() if before == versions(path)}
        missing = {path for path in self._outputs & hidden if not os.path.lexists(path)}
        for path in sorted(missing | (untouched - self._inputs)):
            raise Refusal(
                f"its output {path} is left from before: this run did not write it",
                "write every declared output each time that the step runs",
            )

    def settle(self, seen: Seen, journals: list[str], *, saw_all: bool, passed: bool) -> None:
        """Record the attempt's work. After a failure, what was hidden and not replaced returns."""
        for path in self._hidden:
            if passed or os.path.lexists(path):
                remove(hiding_place(self.home, path))
            elif os.path.lexists(hiding_place(self.home, path)):
                seen.made.update(top for top in directories_of(path) if not os.path.lexists(top))
                bring_back(self.home, path)
        # Whoever wrote them, these were not there before the step ran.
        for output in self._outputs - self._before.keys():
            if not is_within(self.home, output):
                seen.made.update([output] if saw_all else tree(output))
        for path in list(self._copied):
            if state_of(path) == state_of(copy := hiding_place(self.home, path)):
                remove(copy)
                self._copied.remove(path)
        seen.changed.update(self._copied)
        self._record(seen, journals, self._copied, None)
        with contextlib.suppress(OSError):
            os.rmdir(f"{self.home}/{HIDDEN}")

    def _take_away(self, wanted: Collection[str], spared: Collection[str]) -> None:
        """What earlier attempts made. Files that are `wanted` are only hidden."""
        made = self.made
        made.unlock()
        for path, (origin, state) in sorted(made.files.items(), reverse=True):
            is_inside = is_within(path, self.home)
            if (
                origin != BY_STEP
                or path in spared
                or not (is_inside or is_within_any(path, self._outputs))
            ):
                continue
            hidden = hiding_place(self.home, path)
            if state == DIRECTORY and not is_inside:
                made.discard(path)
            elif path in wanted and state != DIRECTORY and made.is_as_left(path):
                hide(self.home, path)
                self._hidden.add(path)
            elif path in wanted and os.path.lexists(hidden) and not os.path.lexists(path):
                self._hidden.add(path)  # by an attempt that was killed
            else:
                remove(hidden)
                made.clear(path, "the step's next attempt")

    def _keep_originals(self) -> None:
        """Of what it may edit in place: set-up's copies, and inputs that are outputs too."""
        files = {
            file
            for path, (origin, _) in self.made.files.items()
            if origin not in (BY_STEP, BY_WATCHBILL, AS_INPUT) and is_within(path, self.home)
            if path in self._inputs or origin == BY_SETUP_METHOD
            for file in tree(path)
        }
        left = (path for each in self._before.values() for path in each)
        files.update(path for path in left if is_within_any(path, self._inputs))
        for path in sorted(files):
            if not os.path.isfile(path) or os.path.islink(path):
                continue
            copy = hiding_place(self.home, path)
            if path not in self.made.files and state_of(copy) != state_of(path):
                self._give_back(path)
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            with replacing(copy, sole_writer=True) as partial:
                shutil.copy2(path, partial)
            self._copied.add(path)

    def _give_back(self, path: str) -> None:
        if os.path.lexists(copy := hiding_place(self.home, path)):
            shutil.move(copy, kept := spare_name(path))
            self.made.tell(f"{path} may hold a killed attempt's edits; its original is {kept}")

    def _own(self, paths: Iterable[str]) -> set[str]:
        """Those in the step's directory or among its outputs, by the names that the record has."""
        named = map(self._name, paths)
        return {
            p for p in named if p.startswith(f"{self.home}/") or is_within_any(p, self._outputs)
        }

    def _name(self, path: str) -> str:
        is_inside = path.startswith(f"{self._real_home}/")
        return self.home + path[len(self._real_home) :] if is_inside else path

    def _record(self, seen: Seen, journals: list[str], copied: set[str], ended: int | None) -> None:
        made = self.made
        new, changed = self._own(seen.made), self._own(seen.changed)
        # If it moved a file of the user's, or unpacked and deleted one, it has the only copy.
        lost = {
            path for path in seen.removed if path not in seen.made and "/__pycache__/" not in path
        }
        is_precious = any(self._name(path) not in made.files for path in lost)
        for path in new | changed:
            origin, state = made.origin(path) or "", _state_by(path, ended)
            if origin != BY_STEP and path in copied:
                made.note(path, EDITED + origin.removeprefix(EDITED), state)
            elif is_precious and path in new and state not in (None, DIRECTORY):
                made.note(path, BY_STEP, _NOT_AS_LEFT)
            elif state and (
                origin in (BY_STEP, AS_INPUT) or (path in new and origin != BY_WATCHBILL)
            ):
                made.note(path, BY_STEP, state)
        for path in self._hidden:
            if not os.path.lexists(path):
                made.files.pop(path, None)
        made.save()
        for file in journals:
            os.unlink(file)


def versions(path: str) -> dict[str, str]:
    """Of the path and all that it holds or leads to. Writing a file always changes its version."""
    below = tree(real := os.path.realpath(path))
    # A copy may keep its original's time of modification, but not its time of change.
    return {
        path + each[len(real) :]: f"{state_of(each)} {os.lstat(each).st_ctime_ns}" for each in below
    }


def _state_by(path: str, ended: int | None) -> str | None:
    state = state_of(path)
    if ended is None or state in (None, DIRECTORY) or os.lstat(path).st_mtime_ns <= ended:
        return state
    return _NOT_AS_LEFT
