"""Machines: config files in a component's `machines` directory, and those of E3SM's mache."""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import os

from watchbill.base.errors import Refusal
from watchbill.base.spelling import suggest
from watchbill.model.component import Component


def _mache_directory() -> str | None:
    # PyPI has an unrelated package of the same name, which has no machines.
    spec = importlib.util.find_spec("mache")
    directory = os.path.join(os.path.dirname(spec.origin or ""), "machines") if spec else ""
    return directory if os.path.isdir(directory) else None


def known_machines(components: list[Component]) -> dict[str, list[str]]:
    """Each machine's config files, the weakest first."""
    directories = [_mache_directory(), *(f"{each.directory}/machines" for each in components)]
    machines: dict[str, list[str]] = {}
    for directory in filter(None, dict.fromkeys(directories)):
        for file in glob.glob(f"{glob.escape(directory)}/*.cfg"):
            machines.setdefault(os.path.basename(file).removesuffix(".cfg"), []).append(file)
    defaults = machines.pop("default", [])
    return {name: [*defaults, *files] for name, files in sorted(machines.items())}


def find_machine(name: str | None, components: list[Component]) -> tuple[str | None, list[str]]:
    """The machine's name and files. Unless named, it is the environment's, or mache's guess."""
    machines = known_machines(components)
    name = name or os.environ.get("WATCHBILL_MACHINE")
    if not name:
        name = os.environ.get("POLARIS_MACHINE")
        if name not in machines and _mache_directory():
            with contextlib.suppress(ImportError):  # a guess is not worth stopping set-up for
                name = importlib.import_module("mache").discover_machine(quiet=True)
        return (name, machines[name]) if name in machines else (None, [])
    if name in machines:
        return name, machines[name]
    if os.path.isfile(name):
        return os.path.splitext(os.path.basename(name))[0], [name]
    raise Refusal(f"there is no machine or machine file '{name}'", suggest(name, machines))
