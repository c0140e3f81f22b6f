"""The `[job]` options, held against what the machine offers. Its limits are in mache's form."""

from __future__ import annotations

import os
import re

from watchbill import _core
from watchbill.base.errors import Refusal
from watchbill.config import Config

_DEFAULT = "<<<default>>>"

# By batch system: each kind of target, and the option of [parallel] that lists the machine's.
SYSTEMS = {
    "slurm": {"partition": "partitions", "qos": "qos", "constraint": "constraints"},
    "pbs": {"queue": "queues", "constraint": "constraints"},
}


def chosen(config: Config, option: str, section: str = "job") -> str | None:
    """An option that goes in a script's header, unless it is left to the machine."""
    value = config.get(section, option, fallback="")
    if value in ("", _DEFAULT):
        return None
    if not re.fullmatch(r"[\w.+,:&|*@/=()\[\]-]+", value):
        raise config.bad_value(section, option, f"{value!r} cannot go in a job script's header")
    return value


class JobOptions:
    def __init__(self, config: Config, system: str) -> None:
        self.config = config
        self.concurrent = config.getboolean("job", "concurrent_steps", fallback=False)
        self.wall_time = self._seconds("job", "wall_time") or 3600
        self.nodes = self._count("job", "nodes")
        self.name = chosen(config, "job_name")
        self.account = chosen(config, "account") or chosen(config, "account", "parallel")
        self.filesystems = chosen(config, "filesystems") or chosen(
            config, "filesystems", "parallel"
        )
        self.per_node = {
            "cores": self._count(*self._of_machine("cores_per_node")) or 0,
            "tasks": self._count(*self._of_machine("max_mpi_tasks_per_node")) or 0,
            "gpus": self._count(*self._of_machine("gpus_per_node")) or 0,
            "memory": self._size(*self._of_machine("memory_per_node")),
        }
        self._offered = {
            kind: config.getlist(*self._of_machine(option), fallback=[])
            for kind, option in SYSTEMS[system].items()
        }

    def targets(self, wanted: int, least: int) -> tuple[dict[str, str], int, list[str]]:
        """The partition, QOS and so on, the nodes to ask for there, and any warnings."""
        warnings = []
        target = chosen(self.config, "scheduler_target")
        home = next((kind for kind, names in self._offered.items() if target in names), None)
        if target and home is None:
            warnings.append(f"this machine has no partition, QOS or queue '{target}'")
        picked, nodes = {}, wanted
        for kind, names in self._offered.items():
            asked = chosen(self.config, kind) or (target if kind == home else None)
            if asked and names and kind != "constraint":
                problem = self._misfit(kind, asked, least) if asked in names else "is not offered"
                if problem:
                    warnings.append(f"the {kind} '{asked}' {problem}")
                    asked = None
            # A default that would pad the job up to its smallest size is the last resort.
            by_fit = sorted(
                names,
                key=lambda name, kind=kind: (  # type: ignore[misc]
                    bool(self._misfit(kind, name, least)),
                    (self._count(f"{kind}.{name}", "min_nodes") or 1) > wanted,
                ),
            )
            if name := asked or next(iter(by_fit), None):
                picked[kind] = name
                nodes = min(nodes, self._count(f"{kind}.{name}", "max_nodes") or nodes)
                nodes = max(nodes, self._count(f"{kind}.{name}", "min_nodes") or 1, least)
        return picked, nodes, [f"{text}; using the machine's default" for text in warnings]

    def _misfit(self, kind: str, name: str, nodes: int) -> str:
        section = f"{kind}.{name}"
        if nodes > (most := self._count(section, "max_nodes") or nodes):
            return f"allows {most} of the {nodes} nodes needed"
        if self.wall_time > (self._seconds(section, "max_wallclock") or self.wall_time):
            return f"allows a wall time of only {self.config.get(section, 'max_wallclock')}"
        return ""

    def _of_machine(self, option: str) -> tuple[str, str]:
        """Where an option is: in [parallel.<compiler>], or else in [parallel]."""
        compiler = self.config.get("build", "compiler", fallback=os.environ.get("POLARIS_COMPILER"))
        section = f"parallel.{(compiler or '').replace('-', '_')}"
        return section if self.config.has_option(section, option) else "parallel", option

    def _count(self, section: str, option: str) -> int | None:
        if self.config.get(section, option, fallback="") in ("", _DEFAULT):
            return None
        if (count := self.config.getint(section, option)) < 0:
            raise self.config.bad_value(section, option, "it cannot be negative")
        return count

    def _size(self, section: str, option: str) -> int:
        text = self.config.get(section, option, fallback="")
        try:
            return _core.parse_size(text or "0")
        except Refusal as refusal:
            raise self.config.bad_value(section, option, refusal.cause) from None

    def _seconds(self, section: str, option: str) -> int | None:
        if (text := self.config.get(section, option, fallback="")) in ("", _DEFAULT):
            return None
        if not (found := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,5}):([0-5]?\d):([0-5]?\d)", text)):
            raise self.config.bad_value(section, option, f"'{text}' is not HH:MM:SS or D-HH:MM:SS")
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
