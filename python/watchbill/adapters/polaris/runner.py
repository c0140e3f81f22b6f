"""What differs, in the lifecycle of a step, when Polaris has defined it."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from watchbill.adapters.polaris import (
    comparisons,
    configs,
    declarations,
    features,
    machine,
    markers,
    patches,
    pickles,
    sizes,
)
from watchbill.base.errors import Refusal
from watchbill.base.replacing import remove
from watchbill.config.stored import stored_config
from watchbill.lifecycle.attempt import Attempt
from watchbill.lifecycle.execution import Execution
from watchbill.lifecycle.runner import Check
from watchbill.lifecycle.waiting import require_in_sight
from watchbill.lifecycle.warming import store_snapshot
from watchbill.observing import imports, journal
from watchbill.observing.basis import Basis
from watchbill.process import place
from watchbill.workdir.completion import VERDICT_MARKERS, Marker
from watchbill.workdir.made import BY_SETUP_METHOD, Made
from watchbill.workdir.pickles import SetUpFacts
from watchbill.workdir.step_files import StepFiles

if TYPE_CHECKING:
    from watchbill.base.types import StepSpec, Verdict
    from watchbill.pool.executor import Executor


def warm(work_dir: str) -> None:
    """Load the suite once for all the steps of a node, if there is no doubt which suite it is."""
    require_in_sight(work_dir)
    patches.apply()
    store_snapshot(work_dir, declarations.ran_at_set_up())
    if len(names := pickles.names_in(work_dir)) == 1:
        with contextlib.suppress(Refusal):  # a task may be what is run, from its own pickle
            suite = pickles.load(f"{work_dir}/{names[0]}.pickle")
            machine.set_netcdf_defaults(machine.read_config(suite))  # for the pool's workers


def run_step(spec: StepSpec) -> Verdict:
    return PolarisAttempt(spec).run()


class PolarisExecution(Execution):
    def offer(self) -> Mapping[str, object]:
        """Polaris takes all that it is offered, up to its target. A lease may grow to any size."""
        if not self.uses_pool():
            return place.available_resources()
        return {**self.spec["available"], "cores_per_node": self.spec["available"]["cores"]}

    def commands(self) -> Iterator[Sequence[str]]:
        args = self.step.args
        is_one_command = bool(args) and isinstance(args[0], str)  # as in early Polaris
        return iter([args] if is_one_command else args)

    def launch(self, command: Sequence[str]) -> None:
        step = self.step
        given = {
            name: getattr(step, name) for name in ("ntasks", "cpus_per_task", "openmp_threads")
        }
        run = step.component.run_parallel_command
        for name in ("gpus", "gpus_per_task"):
            if getattr(step, name, 0) and name in features.parameters_of(run):
                given[name] = getattr(step, name)
        run(args=command, logger=step.logger, **given)

    def uses_pool(self) -> bool:
        return "lease" in self.spec

    def use_pool(self, pool: Executor) -> None:
        step = self.step
        if hasattr(step, "run_with_pool"):
            return super().use_pool(pool)
        from watchbill.adapters.polaris.pieces import Pieces

        cores = min(sizes.cores_of(step)[0], self.spec["available"]["cores"])
        with Pieces(step, pool, cores) as pieces:
            step.run_pieces(pieces)


class PolarisAttempt(Attempt):
    execution = PolarisExecution
    guards_inputs = False  # Polaris lets a step write through its links

    def unpickle(self, files: StepFiles) -> tuple[Any, SetUpFacts]:
        """Does what `polaris serial` has done by the time that it comes to a step."""
        payload: pickles.Payload = self.spec["payload"]
        suite = pickles.load(payload["pickle"])
        task = suite.tasks[payload["task"]]
        step = task.steps[payload["step"]]
        markers.forget_verdict(step, files.made)
        facts = declarations.facts_of(step)
        facts["kept"] += _claim_set_up_files(step, files.made)

        machine.describe(suite, self.spec["available"])
        patches.route_mapping_tools(step)
        # A step that asks for a subprocess would start from its own config, and is in one already.
        source = step if getattr(step, "run_as_subprocess", False) else task
        io_file = configs.path_of(source)
        facts["asked"] = [[io_file, "io", option] for option in ("format", "engine")]
        for file in (io_file, facts["config"]):
            stored_config(file).load()  # now, so that an edit during the run is noticed later
        machine.set_netcdf_defaults(configs.read(source))
        step.config = configs.read_noting(step)
        step.log_filename = self.spec.get("log")
        os.environ["PYTHONUNBUFFERED"] = "1"
        return step, facts

    def load_dependencies(self, step: Any) -> dict[str, int]:
        from polaris.run import load_dependencies

        load_dependencies(step)
        return {}

    def checks(self, step: Any) -> dict[str, Check]:
        checks = {
            "properties": getattr(step, "check_properties", None),
            "cf": step.check_cf if getattr(step, "cf_check", False) else None,
            "baseline": functools.partial(self._validate_baselines, step),
        }
        return {kind: check for kind, check in checks.items() if check}

    def pickled(self, step: Any) -> bytes:
        with journal.paused():  # or all of its config would count as read
            return pickle.dumps(step, protocol=pickle.HIGHEST_PROTOCOL)

    def store(self, step: Any, marker: Marker) -> None:
        # Both steps of a restart test write one restart file, which must not make the first stale.
        marker["updated"] = Basis.from_json(marker["seen"]).reads.forget(set(marker["strays"]))
        markers.mark_complete(step, marker)

    def _validate_baselines(self, step: Any) -> tuple[bool, bool]:
        self._compare_widths(step.ntasks)
        compared, passed, differences = comparisons.validate_baselines(step)
        if not passed:
            remove(f"{self.home}/{VERDICT_MARKERS['baseline', 'pass']}")
            self.verdict["baseline_diffs"] = differences
        return compared, passed

    def _compare_widths(self, ours: int) -> None:
        theirs = self.spec["payload"].get("baseline_tasks", 0)
        if theirs is None:
            self.tell(f"{self.spec['path']} has ntasks = {ours}; its baseline's are not on record")
        elif theirs and theirs != ours:
            self.tell(
                f"{self.spec['path']} has ntasks = {ours}, and its baseline had {theirs}, which "
                "this allocation or the step's own limits do not allow; its answers may differ"
            )


def _claim_set_up_files(step: Any, made: Made) -> list[str]:
    """Put on record what Polaris's set-up wrote and the step may edit. Returns the outputs."""
    set_up_at = declarations.set_up_at(step)
    outputs = [
        path
        for path in declarations.outputs_of(step)
        if made.origin(path) is None and os.path.isfile(path) and not os.path.islink(path)
        if os.stat(path).st_mtime_ns <= set_up_at
    ]
    settings = declarations.model_settings(step)
    imports.count_as_rewritten(settings)
    for path in (*settings, *outputs):
        if made.origin(path) is None:
            made.note(path, BY_SETUP_METHOD)
    return [path for path in declarations.outputs_of(step) if made.origin(path) == BY_SETUP_METHOD]
