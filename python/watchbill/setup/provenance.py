"""The record of how a work directory was set up."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Iterable

from watchbill import _core
from watchbill.config import Config
from watchbill.model.task import Task
from watchbill.setup.jobs.options import chosen
from watchbill.setup.placing import made_in


def gather(
    config: Config, source: str, machine: str | None, baseline: str | None
) -> dict[str, str]:
    """By the names that the results file uses. What is unknown is left out."""
    build = config.get("paths", "component_path", fallback=None)
    facts = {
        "watchbill_version": _core.version,
        "polaris_git_version": _git_version(source),
        "component_git_version": _git_version(build) if build else None,
        "command": shlex.join(["watchbill", *sys.argv[1:]]),
        "machine": machine,
        **{name: chosen(config, name) for name in ("partition", "qos", "queue", "constraint")},
        "compiler": os.environ.get("POLARIS_COMPILER"),
        "work_directory": os.path.dirname(config.path),
        "build_directory": build,
        "baseline_work_directory": baseline,
    }
    return {name: value for name, value in facts.items() if value}


def write(work_dir: str, facts: dict[str, str], tasks: Iterable[Task]) -> None:
    lines = ["provenance version: 1"]
    lines += [f"{name.replace('_', ' ')}: {' '.join(facts[name].splitlines())}" for name in facts]
    lines += ["", "tasks:"]
    for task in tasks:
        lines += [f"  {task.path}", *(f"    - {step.path}" for step in task.steps.values())]
    lines += ["", "packages:", *(f"  {package}" for package in _packages())]
    text = "\n".join(lines) + "\n"
    made_in(work_dir).write(f"{work_dir}/provenance", text.encode(errors="backslashreplace"))


def _git_version(directory: str) -> str | None:
    command = ["git", "--no-optional-locks", "describe", "--tags", "--dirty", "--always"]
    try:
        result = subprocess.run(command, cwd=directory, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(result.stdout).strip()


def _packages() -> list[str]:
    """From the names of their records alone: reading each one takes long on a shared disk."""
    found = set()
    places = [(f"{sys.prefix}/conda-meta", ".json")]
    places += [(entry, ".dist-info") for entry in sys.path]
    for directory, suffix in places:
        if os.path.isdir(directory):
            found |= {
                name[: -len(suffix)] for name in os.listdir(directory) if name.endswith(suffix)
            }
    return sorted(found, key=str.lower)
