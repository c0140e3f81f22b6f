"""What a Polaris step asks of the scheduler, and how wide it was in its baseline."""

from __future__ import annotations

import contextlib
import glob
import io
import numbers
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from watchbill.adapters.polaris import markers
from watchbill.base.text_files import read_bytes
from watchbill.model.resources import Resources, request_of
from watchbill.workdir.planner import LOGS

if TYPE_CHECKING:
    from watchbill.base.types import StepEntry

BOUNDLESS = {
    **dict.fromkeys(("cores", "nodes", "cores_per_node", "gpus", "gpus_per_node"), 10**6),
    "mpi_allowed": True,
}

_OF_ANY_STEP = ("gpus_per_task", "gpus", "min_gpus", "memory", "min_memory", "may_span_nodes")
_OF_A_POOL = ("workers", "min_workers", "cores_per_worker", "pieces_per_worker", "retries")
_IN_MPAS_LOG = re.compile(rb"Log File for task +\d+ of +(\d+)")
_IN_POLARIS_LOG = re.compile(rb"^Running: \S*(?:run|mpiexec)\b.*? -n (\d+) ", re.MULTILINE)


def hands_out_pieces(step: Any) -> bool:
    return bool(getattr(step, "hands_out_work", hasattr(step, "run_pieces")))


def uses_pool(step: Any) -> bool:
    return step.args is None and (hasattr(step, "run_with_pool") or hands_out_pieces(step))


def cores_of(step: Any) -> tuple[int, int]:
    """Its target and minimum. Later Polaris declares them for a step without MPI."""
    given = _declared(step, ("cores", "min_cores"))
    cores = given.get("cores") or (step.ntasks or 1) * (step.cpus_per_task or 1)
    least = given.get("min_cores") or (step.min_tasks or 1) * (step.min_cpus_per_task or 1)
    return int(cores), int(min(least, cores))


def request(step: Any) -> StepEntry:
    """Steps size themselves from config that may have been edited, so each is asked again."""
    if not step.cached:
        # One that needs its inputs to answer keeps its size from set-up. A fault recurs later.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
            step.constrain_resources(BOUNDLESS)
    asked = Resources()
    asked.path = step.path
    asked.set_resources(openmp_threads=step.openmp_threads, **_declared(step, _OF_ANY_STEP))
    asked.min_gpus_per_task = asked.gpus_per_task
    cores, least = cores_of(step)
    if uses_pool(step):
        asked.set_resources(**_declared(step, _OF_A_POOL))
        if asked.workers is None:
            asked.workers = max(1, cores // (each := asked.cores_per_worker or 1))
            asked.min_workers = asked.min_workers or max(1, least // each)
    elif (ntasks := int(step.ntasks or 1)) > 1:
        asked.ntasks, asked.min_tasks = ntasks, min(int(step.min_tasks or ntasks), ntasks)
        asked.cpus_per_task = cpus = int(step.cpus_per_task or 1)
        asked.min_cpus_per_task = min(int(step.min_cpus_per_task or cpus), cpus)
    else:
        asked.cpus_per_task, asked.min_cpus_per_task = cores, least
    return {**request_of(asked, uses_pool(step)), "name": step.name, "full_width": True}


def narrow(entry: StepEntry, ntasks: int) -> None:
    """To that many tasks, if the step allows it."""
    if entry["min_tasks"] <= ntasks < entry["ntasks"]:
        entry["gpus"] = max(entry["min_gpus"], -(-entry["gpus"] * ntasks // entry["ntasks"]))
        entry["ntasks"] = ntasks


def baseline_tasks(step: Any, tasks: Iterable[Any]) -> int | None:
    """The MPI tasks that it had in its baseline, if that is on record. `tasks` list the step."""
    if record := markers.record_in(step.baseline_dir):
        return record.get("ntasks")
    for file in glob.glob(f"{glob.escape(step.baseline_dir)}/log.*.0000.out"):
        with contextlib.suppress(OSError), open(file, "rb") as log:
            if found := _IN_MPAS_LOG.search(log.read(1024)):
                return int(found[1])
    top = step.baseline_dir.removesuffix(step.path)
    for task in tasks:
        whole = _read(f"{top}{LOGS}/{task.path.replace('/', '_')}.log")
        name = next(name for name, each in task.steps.items() if each is step)
        part = whole.partition(f"* step: {name}\n".encode())[2].partition(b"* step: ")[0]
        for text in (part, _read(f"{top}{task.path}/{step.name}.log")):
            if found := _IN_POLARIS_LOG.search(text):
                return int(found[1])
    return None


def _read(log: str) -> bytes:
    with contextlib.suppress(OSError):
        return read_bytes(log) or b""
    return b""


def _declared(step: Any, names: Iterable[str]) -> dict[str, Any]:
    """A step's author may have used one of these names for something else."""
    values = {name: getattr(step, name, None) for name in names}
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, numbers.Integral) or (isinstance(value, str) and "memory" in name)
    }
