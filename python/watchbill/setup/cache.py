"""Cached outputs: storing a finished step's, and linking them in the place of running it."""

from __future__ import annotations

import datetime
import filecmp
import functools
import json
import os
import shutil
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.base.file_names import MARKER
from watchbill.base.replacing import replacing
from watchbill.base.spelling import suggest
from watchbill.base.text_files import read_text, write_atomically
from watchbill.config.stored import StoredConfig
from watchbill.model.step import Step
from watchbill.setup import databases
from watchbill.setup.placing import made_in
from watchbill.workdir.catalog import Catalog
from watchbill.workdir.completion import Judge

if TYPE_CHECKING:
    from watchbill.base.types import CacheUpdate

DATABASE = "polaris_cache"


def _map_name(component: str) -> str:
    return f"{component.replace('/', '_')}_cached_files.json"


def _read_map(file: str) -> dict[str, str]:
    if not os.path.exists(file):
        return {}
    hint = 'it should hold {"<step path>/<file>": "<file in the cache>", ...}'
    try:
        table = json.loads(read_text(file, "map of cached files"))
    except json.JSONDecodeError as error:
        raise Refusal(f"{file}, line {error.lineno}: {error.msg}", hint) from None
    if not isinstance(table, dict) or not all(isinstance(name, str) for name in table.values()):
        raise Refusal(f"{file} is not a map of cached files", hint)
    return table


@functools.cache
def _maps(directory: str, component: str) -> dict[str, str]:
    files = ("cached_files.json", f"{component}/cached_files.json", _map_name(component))
    return {key: name for file in files for key, name in _read_map(f"{directory}/{file}").items()}


def link_outputs(step: Step) -> None:
    component = step.component
    table = _maps(component.directory, component.name)
    links = {}
    for path in step.outputs:
        key = os.path.relpath(path, step.base_work_dir)
        if not (name := component.cached_files.get(key) or table.get(key)):
            raise Refusal(
                f"step '{step.path}' is to be cached, but the cache has no entry for {key}",
                f"run it, store its outputs with 'watchbill cache', and put the map that this "
                f"writes in {component.directory}",
            )
        place = f"{component.name}/{DATABASE}/{name}"
        links[path] = databases.path_of(step, place)
        databases.fetch(step, databases.url_of(step, place), links[path], None)
    # If it is ever to run again, it must not count the cache's files as its own work.
    made = made_in(step.work_dir)
    made.clear(f"{step.work_dir}/{MARKER}", "the cache")
    for path, target in links.items():
        if not os.path.islink(path) and os.path.lexists(path):  # it may have taken hours to make
            made.set_aside(path, "is now a link into the cache")
        made.link(target, path)


def update_cache(steps: list[str], date: str | None, dry_run: bool) -> CacheUpdate:
    """Copy the steps' outputs to the cache. Returns the copies, and the maps that list them."""
    date = date or datetime.date.today().strftime("%y%m%d")
    if len(date) != 6 or not date.isdigit():
        raise Refusal(f"'{date}' is not a date", "write it as YYMMDD")
    copies: dict[str, str] = {}
    maps: dict[str, dict[str, str]] = {}
    for name in steps:
        catalog, path = _finished_step(name)
        step = catalog.steps[path]
        component = step["component"]
        root = StoredConfig(step["config"]).get("paths", "database_root", fallback="")
        if not root:
            raise Refusal(
                "there is no cache directory: [paths] database_root is empty",
                f"set it in {step['config']}, and in a machine or -f file for later set-ups",
            )
        file = os.path.abspath(_map_name(component))
        table = maps.setdefault(file, _read_map(file))
        for output in step["made"]:
            key = os.path.relpath(output, catalog.work_dir)
            if not key.startswith(f"{component}/"):
                raise Refusal(
                    f"cannot cache {output}: it is outside the component's directory",
                    "have the step write it in its own directory",
                )
            stem, extension = os.path.splitext(key.removeprefix(f"{component}/"))
            table[key] = f"{stem}.{date}{extension}"
            copies[output] = f"{root}/{component}/{DATABASE}/{table[key]}"
    for output, copy in copies.items():
        if os.path.exists(copy) and not filecmp.cmp(output, copy, shallow=False):
            raise Refusal(
                f"the cache already has a different {copy}, which others may be using",
                "choose another date with -d",
            )
    if not dry_run:
        for output, copy in copies.items():
            _store(output, copy)
        for file, table in maps.items():
            write_atomically(file, (json.dumps(table, indent=4, sort_keys=True) + "\n").encode())
    return {
        "copies": [{"output": output, "copy": copy} for output, copy in copies.items()],
        "maps": list(maps),
    }


def _finished_step(name: str) -> tuple[Catalog, str]:
    directory = os.path.realpath(name)
    if (catalog := _catalog_above(os.path.dirname(directory))) is None:
        raise Refusal(f"{name} is not in a work directory", "give the path of a step's directory")
    path = os.path.relpath(directory, catalog.work_dir)
    if path not in catalog.steps:
        raise Refusal(f"there is no step '{path}'", suggest(path, catalog.steps))
    judge = Judge(catalog.work_dir, catalog.code)
    verdict, reason, *_ = judge.standing(directory, catalog.steps[path])
    if verdict is None or verdict["properties"] == "fail":
        why = "it failed its property check" if verdict else reason or "it has not finished"
        raise Refusal(f"cannot cache step '{path}': {why}", "run it until it passes")
    return catalog, path


_catalog_above = functools.cache(Catalog.find)


def _store(output: str, copy: str) -> None:
    if not os.path.exists(copy):
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        with replacing(copy) as partial:
            (shutil.copytree if os.path.isdir(output) else shutil.copyfile)(output, partial)
