"""An attempt that starts clean, and leaves a record of all that the step used and made."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from watchbill.base.file_names import MARKER
from watchbill.base.replacing import remove
from watchbill.base.scratch import SCRATCH, close_scratch, open_scratch
from watchbill.base.text_files import read_bytes, write_atomically
from watchbill.config.stored import answers_to
from watchbill.lifecycle.execution import Execution
from watchbill.lifecycle.runner import Lifecycle
from watchbill.lifecycle.waiting import await_files
from watchbill.observing import imports, journal
from watchbill.observing.basis import Basis, cut_short, require_room, unwatched
from watchbill.process import place
from watchbill.process.memory import memory_kib
from watchbill.workdir import completion, pickles, piece_records
from watchbill.workdir.catalog import SNAPSHOTS
from watchbill.workdir.catalog_planner import Payload
from watchbill.workdir.made import directories_of, is_within, is_within_any, stamp
from watchbill.workdir.step_files import StepFiles, hiding_place

if TYPE_CHECKING:
    from watchbill.base.types import OwnMemory, StepSpec, Verdict


def run_step(spec: StepSpec) -> Verdict:
    return Attempt(spec).run()


class Attempt(Lifecycle):
    """An adapter overrides what comes before `load`, which is as watchbill's own steps need it."""

    execution = Execution
    guards_inputs = True  # whether a write through a link to an input is refused

    def unpickle(self, files: StepFiles) -> tuple[Any, pickles.SetUpFacts]:
        """Remove the step's completion marker, and return the step."""
        with contextlib.suppress(FileNotFoundError):  # set-up has reserved the name
            os.unlink(f"{self.home}/{MARKER}")
        step = pickles.load(f"{self.home}/{pickles.STEP}")
        return step, vars(step)["_set_up"]

    def load_dependencies(self, step: Any) -> dict[str, int]:
        """Returns the sizes of their pickles."""
        return pickles.load_dependencies(step)

    def pickled(self, step: Any) -> bytes:
        """The step after its run, for those that depend on it."""
        vars(step).pop("logger", None)
        return pickles.dumps(step, step)

    def store(self, step: Any, marker: completion.Marker) -> None:
        completion.write_marker(f"{self.home}/{MARKER}", marker)

    def load(self) -> Any:
        payload: Payload = self.spec["payload"]
        self.home = payload["directory"]
        self._files = StepFiles(self.home, self.tell)
        step, self._facts = self.unpickle(self._files)
        step.logger = place.here().logger
        self._prepare(step, payload)
        self._dependency_sizes = self.load_dependencies(step)
        for name, size in self._dependency_sizes.items() if self.spec["serial"] else ():
            step.logger.info("Loaded the dependency %s: %d bytes", name, size)
        return step

    def execute(self, step: Any) -> None:
        os.chdir(self.home)
        self.execution(step, self.spec).run(self._inputs)
        with journal.paused():
            os.chdir(self.home)
            step.outputs = [os.path.join(self.home, path) for path in step.outputs]
            self._files.require_rewritten()
            await_files(self._due(step), "output", self._facts["config"])

    def _due(self, step: Any) -> list[str]:
        """A step may list its own pickle among its outputs, though that is written afterwards."""
        return [path for path in step.outputs if path != f"{self.home}/{completion.AFTER_RUN}"]

    def tell(self, note: str) -> None:
        self.verdict["set_aside"] = [*(self.verdict.get("set_aside") or ()), note]
        print(f"note: {note}", flush=True)

    def _prepare(self, step: Any, payload: Payload) -> None:
        home, files, facts = self.home, self._files, self._facts
        files.recover(step.outputs, payload["run_ends"])
        for record in piece_records.all_in(home) if payload.get("rerun") else ():
            remove(record)
        files.restore_originals()
        await_files(facts["awaited"], "input", facts["config"])
        finished = piece_records.finished_files(home) if "lease" in self.spec else {}
        inputs = {*step.inputs, *facts["kept"]}
        files.prepare(step.path, inputs, facts.get("links", {}), finished)
        for name in set(os.listdir(home)).intersection(completion.SIDE_FILES):
            files.made.clear(f"{home}/{name}", "the step's verdict")
        self._inputs = {path: stamp(path, home) for path in facts["watched"]}

    @contextlib.contextmanager
    def surroundings(self, step: Any) -> Iterator[None]:
        """Whatever happens inside, the files that it made are on record afterwards."""
        home, pid = self.home, os.getpid()
        open_scratch(f"{home}/{SCRATCH}")
        if imports.snapshot is not None:
            journal.start(home, journal.file_clock() if self.guards_inputs else 0)
        span, failure = journal.Span(), None
        try:
            with span:
                yield
                if step.is_dependency:
                    write_atomically(f"{home}/{completion.AFTER_RUN}", self.pickled(step))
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
            self.tell(
                f"it was not allowed to open {path}, which is a link to {os.path.realpath(path)}, "
                "for writing; to edit a copy, declare it as an output too, or give it copy=True"
            )

    def complete(self, step: Any) -> None:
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
            "ntasks": int(step.ntasks or 1),
            "strays": self._strays(step),
        }
        self.store(step, marker)

    def _strays(self, step: Any) -> list[str]:
        if not (
            elsewhere := (self._seen.made | self._seen.changed) - self._files.made.files.keys()
        ):
            return []
        top, own = os.path.realpath(step.base_work_dir), {os.path.realpath(self.home)}
        strays = (path for path in elsewhere if is_within(path, top))
        return sorted(path for path in strays if not is_within_any(path, own))


def _memory_used(dependencies: dict[str, int]) -> OwnMemory:
    kib = memory_kib()
    return {
        "dependencies": dependencies,
        "peak_mib": kib["VmHWM"] // 1024,
        "held_mib": kib["VmRSS"] // 1024,
        "largest_subprocess_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024,
    }
