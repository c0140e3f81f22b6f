"""Making the plan of a run, for whichever program set the directory up."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import watchbill.lifecycle  # noqa: F401
from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.workdir.catalog import Catalog
from watchbill.workdir.catalog_planner import CatalogPlanner, StaleSetUp

if TYPE_CHECKING:
    from watchbill.base.types import JobScript, PlanDocument


def import_ahead() -> None:
    """Called in the command's own process, so that the children it forks inherit these imports."""


def load_plan(
    directory: str,
    suite: str | None = None,
    mode: str = "parallel",
    steps: list[str] | None = None,
    skip_steps: list[str] | None = None,
    declared_edges_only: bool = False,
    locked: bool = False,
) -> PlanDocument:
    """The plan for the suite, task or step that is set up in `directory`."""
    directory, steps = os.path.realpath(directory), steps or None
    if catalog := Catalog.find(directory):
        # Planning a run writes in the work directory. The lock lasts as long as this name does.
        _lock = None if mode == "plan" or locked else _core.WorkLock(catalog.work_dir)
        done = set()
        while True:
            try:
                return CatalogPlanner(catalog, directory, mode, suite).plan(steps, skip_steps or [])
            except StaleSetUp as stale:
                if stale.suite in done or not (call := catalog.suites[stale.suite].get("call")):
                    raise
                done.add(stale.suite)
                print(f"note: setting up again, because {stale.cause}", flush=True)
                from watchbill.commands.setting_up import set_up_again

                set_up_again(call)
                catalog = Catalog.read(catalog.work_dir) or catalog
    from watchbill.adapters import polaris

    _require_polaris(directory)
    planner = polaris.PolarisPlanner(directory, mode, suite, declared_edges_only)
    _lock = None if mode == "plan" or locked else _core.WorkLock(planner.work_dir)
    return planner.plan(steps, skip_steps or [])


def write_job_script(directory: str, suite: str | None, nodes: int | None) -> JobScript:
    from watchbill.adapters.polaris import job_script

    if Catalog.find(directory := os.path.realpath(directory)):
        raise Refusal(
            f"watchbill set {directory} up, and writes its job scripts at set-up",
            "set it up with --concurrent_steps, and with -m if it has no job script yet",
        )
    _require_polaris(directory)
    return job_script.write(directory, suite, nodes)


def _require_polaris(directory: str) -> None:
    from watchbill.adapters import polaris

    if not polaris.recognises(directory):
        raise Refusal(
            f"nothing is set up in {directory}",
            "go to a work directory, or make one with 'watchbill setup' or 'watchbill run'",
        )
