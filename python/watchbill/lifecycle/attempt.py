"""The lifecycle of watchbill's own steps: a clean start, and a record of all they use and make."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from watchbill.base.file_names import MARKER
from watchbill.base.replacing import remove
from watchbill.base.scratch import SCRATCH, close_scratch, open_scratch
from watchbill.base.text_files import read_bytes, write_atomically
from watchbill.config.stored import answers_to
from watchbill.lifecycle.execution import execute
from watchbill.lifecycle.runner import Lifecycle
from watchbill.lifecycle.waiting import await_files
from watchbill.model.step import Step
from watchbill.observing import imports, journal
from watchbill.observing.basis import Basis, cut_short, require_room, unwatched
from watchbill.process import place
from watchbill.process.memory import memory_kib
from watchbill.workdir import completion, pickles, piece_records
from watchbill.workdir.catalog import SNAPSHOTS
from watchbill.workdir.catalog_planner import Payload
from watchbill.workdir.made import directories_of, stamp
from watchbill.workdir.step_files import StepFiles, hiding_place

if TYPE_CHECKING:
    from watchbill.base.types import OwnMemory, StepSpec, Verdict


def run_step(spec: StepSpec) -> Verdict:
    return Attempt(spec).run()


class Attempt(Lifecycle):
    def load(self) -> Step:
        payload: Payload = self.spec["payload"]
        self.home = home = payload["directory"]
        self._files = StepFiles(home, self._tell)
        with contextlib.suppress(FileNotFoundError):  # set-up has reserved the name
            os.unlink(f"{home}/{MARKER}")
        step: Step = pickles.load(f"{home}/{pickles.STEP}")
        step.logger = place.here().logger
        self._facts: pickles.SetUpFacts = vars(step)["_set_up"]
        self._prepare(step, payload)
        self._dependency_sizes = pickles.load_dependencies(step)
        for name, size in self._dependency_sizes.items() if self.spec["serial"] else ():
            step.logger.info("Loaded the dependency %s: %d bytes", name, size)
        return step

    def execute(self, step: Step) -> None:
        os.chdir(self.home)
        execute(step, self.spec, self._inputs)
        with journal.paused():
            os.chdir(self.home)
            step.outputs = [os.path.join(self.home, path) for path in step.outputs]
            self._files.require_rewritten()
            await_files(step.outputs, "output", self._facts["config"])

    def _tell(self, note: str) -> None:
        self.verdict["set_aside"] = [*(self.verdict.get("set_aside") or ()), note]
        print(f"note: {note}", flush=True)

    def _prepare(self, step: Step, payload: Payload) -> None:
        home, files, facts = self.home, self._files, self._facts
        files.recover(step.outputs, payload["run_ends"])
        for record in piece_records.all_in(home) if payload.get("rerun") else ():
            remove(record)
        files.restore_originals()
        await_files(facts["awaited"], "input", facts["config"])
        finished = piece_records.finished_files(home) if step.uses_pool else {}
        inputs = {*step.inputs, *facts["kept"]}
        files.prepare(step.path, inputs, facts.get("links", {}), finished)
        for name in set(os.listdir(home)).intersection(completion.SIDE_FILES):
            files.made.clear(f"{home}/{name}", "the step's verdict")
        self._inputs = {path: stamp(path, home) for path in facts["watched"]}

    @contextlib.contextmanager
    def surroundings(self, step: Step) -> Iterator[None]:
        """Whatever happens inside, the files that it made are on record afterwards."""
        home, pid = self.home, os.getpid()
        open_scratch(f"{home}/{SCRATCH}")
        if imports.snapshot is not None:
            journal.start(home, journal.file_clock())
        span, failure = journal.Span(), None
        try:
            with span:
                yield
                if step.is_dependency:
                    vars(step).pop("logger", None)
                    write_atomically(f"{home}/{completion.AFTER_RUN}", pickles.dumps(step, step))
        except BaseException as error:
            failure = error
            raise
        finally:
            if self.spec["serial"]:
                self.verdict["memory"] = _memory_used(self._dependency_sizes)
            if os.getpid() == pid and os.path.isdir(home):
                close_scratch(f"{home}/{SCRATCH}")
                self._settle(span, failure)

    def _settle(self, span: journal.Span, failure: BaseException | None) -> None:
        journals = self._files.journals()
        self._seen = seen = journal.Seen.of(span.entries, [read_bytes(f) or b"" for f in journals])
        gaps = unwatched(seen) + ["some of its reads"] * (span.lost or not seen.whole)
        if gaps and span.is_observed:
            self.verdict["unwatched"] = gaps
        passed = failure is None and not cut_short(seen)
        try:
            self._files.settle(seen, journals, saw_all=span.is_observed and not gaps, passed=passed)
        except OSError:
            if passed:  # or else its own is the more telling error
                raise
        if failure is None:
            require_room(seen)
        for path in seen.refused if failure is not None else ():
            self._tell(
                f"it was not allowed to open {path}, which is a link to {os.path.realpath(path)}, "
                "for writing; to edit a copy, declare it as an output too, or give it copy=True"
            )

    def complete(self, step: Step) -> None:
        if imports.snapshot is None:  # nothing was observed, as under `watchbill check`
            return
        facts, home = self._facts, self.home
        # An input that the step itself changes would otherwise make it stale for ever.
        written = self._files.made.noted
        changed = written.union(facts["kept"], self._seen.changed, *map(directories_of, written))
        self._inputs |= {path: stamp(path, home) for path in changed & self._inputs.keys()}
        roots = facts.get("roots", list(imports.snapshot.modules))
        basis = Basis.of(self._seen, imports.snapshot, roots, f"{step.base_work_dir}/{SNAPSHOTS}")
        for path in basis.reads.contents.keys() & written:
            basis.reads.also_accept(path, hiding_place(home, path))
        # The declared inputs that are in its own directory are watched by their contents.
        own = {name for path in facts["kept"] if (name := path.removeprefix(f"{home}/")) != path}
        for directory in {home, os.path.realpath(home)}:
            basis.reads.take(directory, own)
        marker: completion.Marker = {
            "version": completion.VERSION,
            "verdict": self.verdict,
            "time": time.time(),
            "attributes": facts["attributes"],
            "config": facts["config"],
            "options": answers_to([*self._seen.noted("option"), *facts.get("asked", ())]),
            "inputs": self._inputs,
            "seen": basis.to_json(),
        }
        completion.write_marker(home, marker)


def _memory_used(dependencies: dict[str, int]) -> OwnMemory:
    kib = memory_kib()
    return {
        "dependencies": dependencies,
        "peak_mib": kib["VmHWM"] // 1024,
        "held_mib": kib["VmRSS"] // 1024,
        "largest_subprocess_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024,
    }
