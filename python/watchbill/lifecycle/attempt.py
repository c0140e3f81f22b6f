"""The bookkeeping around one attempt: a clean start, and the record of what it used and made."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from watchbill.base.errors import Refusal
from watchbill.base.replacing import remove
from watchbill.base.scratch import SCRATCH, close_scratch, open_scratch
from watchbill.base.text_files import read_bytes
from watchbill.config.stored import answers_to
from watchbill.lifecycle.waiting import await_files
from watchbill.model.step import Step
from watchbill.observing import imports, journal
from watchbill.observing.basis import Basis, cut_short, require_room, unwatched
from watchbill.workdir import completion, piece_records
from watchbill.workdir.catalog import SNAPSHOTS
from watchbill.workdir.made import directories_of, stamp
from watchbill.workdir.step_files import StepFiles, hiding_place


class Attempt:
    """From its making on, the step counts as unfinished. It adds its remarks to the `verdict`."""

    def __init__(self, payload: dict[str, Any], verdict: dict[str, Any]) -> None:
        self._payload = payload
        self._verdict = verdict
        self._home = home = payload["directory"]
        self.files = StepFiles(home, self._tell)
        self.inputs: dict[str, str | None] = {}  # the stamps of the declared ones
        with contextlib.suppress(FileNotFoundError):  # set-up has reserved the name
            os.unlink(f"{home}/{completion.MARKER}")

    def _tell(self, note: str) -> None:
        self._verdict.setdefault("set_aside", []).append(note)
        print(f"note: {note}", flush=True)

    def prepare(self, step: Step) -> None:
        self._step = step
        self._facts = facts = vars(step)["_set_up"]
        home, files = self._home, self.files
        files.recover(step.outputs, self._payload["last_run_ended"])
        for record in piece_records.all_in(home) if self._payload.get("rerun") else ():
            remove(record)
        files.restore_originals()
        await_files(facts["awaited"], "input", facts["config"])
        finished = piece_records.finished_files(home) if step.uses_pool else {}
        inputs = {*step.inputs, *facts["kept"]}
        files.prepare(step.path, inputs, facts.get("links", {}), finished)
        for name in set(os.listdir(home)).intersection(completion.SIDE_FILES):
            files.made.clear(f"{home}/{name}", "the step's verdict")
        self.inputs = {path: stamp(path, home) for path in facts["watched"]}

    @contextlib.contextmanager
    def observed(self) -> Iterator[None]:
        """Whatever happens inside, the files that it made are on record afterwards."""
        home, pid = self._home, os.getpid()
        open_scratch(f"{home}/{SCRATCH}")
        if imports.snapshot is not None:
            journal.start(home, journal.file_clock())
        span, failure = journal.Span(), None
        try:
            with span:
                yield
        except BaseException as error:
            failure = error
            raise
        finally:
            if os.getpid() == pid and os.path.isdir(home):
                close_scratch(f"{home}/{SCRATCH}")
                self._settle(span, failure)

    def _settle(self, span: journal.Span, failure: BaseException | None) -> None:
        journals = self.files.journals()
        self._seen = seen = journal.Seen.of(span.entries, [read_bytes(f) or b"" for f in journals])
        gaps = unwatched(seen) + ["some of its reads"] * (span.lost or not seen.whole)
        if gaps and span.is_observed:
            self._verdict["unwatched"] = gaps
        passed = failure is None and not cut_short(seen)
        try:
            self.files.settle(seen, journals, saw_all=span.is_observed and not gaps, passed=passed)
        except OSError:
            if passed:  # or else its own is the more telling error
                raise
        if failure is None:
            require_room(seen)
        elif seen.refused:
            path = min(seen.refused)
            raise Refusal(
                f"it failed after it tried to write to {path}, "
                f"which is a link to {os.path.realpath(path)}",
                "declare that file as an output too, or take it with copy=True, to edit a copy",
            ) from failure

    def basis(self) -> dict[str, Any] | None:
        """All that the result rests on, for its marker. None if it was not observed."""
        if imports.snapshot is None:
            return None
        step, facts, home = self._step, self._facts, self._home
        # An input that the step itself changes would otherwise make it stale for ever.
        written = self.files.made.noted
        changed = written.union(facts["kept"], *map(directories_of, written))
        self.inputs |= {path: stamp(path, home) for path in changed & self.inputs.keys()}
        roots = facts.get("roots", imports.snapshot.modules)
        basis = Basis.of(self._seen, imports.snapshot, roots, f"{step.base_work_dir}/{SNAPSHOTS}")
        for path in basis.reads.contents.keys() & written:
            basis.reads.also_accept(path, hiding_place(home, path))
        # The declared inputs that are in its own directory are watched by their contents.
        own = {name for path in facts["kept"] if (name := path.removeprefix(f"{home}/")) != path}
        for directory in {home, os.path.realpath(home)}:
            basis.reads.take(directory, own)
        return {
            "attributes": facts["attributes"],
            "config": facts["config"],
            "options": answers_to([*self._seen.noted("option"), *facts.get("asked", ())]),
            "inputs": self.inputs,
            "seen": basis.to_json(),
        }

    def complete(self, basis: dict[str, Any]) -> None:
        completion.write_marker(self._home, self._verdict, basis)
