"""A step's declared files at set-up: linked, copied, fetched or generated, and made absolute."""

from __future__ import annotations

import os

from watchbill.model.step import GeneratedFile, InputFile, Step
from watchbill.setup import beside, cache, databases
from watchbill.setup.placing import (
    copy_input,
    drop_old_links,
    link_input,
    made_in,
    write_generated,
)
from watchbill.workdir.made import Made, stamp
from watchbill.workdir.step_files import require_own


def place_files(step: Step) -> None:
    home = step.work_dir
    step.outputs = list(dict.fromkeys(local(step, name) for name in step.outputs))
    if step.cached:
        step.inputs, step.input_data = [], []
        cache.link_outputs(step)
        return
    made, links = made_in(home), {}
    inputs = [local(step, name) for name in step.inputs]
    generated: dict[str, list[GeneratedFile]] = {}
    for entry in step.input_data:
        path = local(step, entry["filename"])
        if "generate" in entry:
            generated.setdefault(path, []).append(entry)
        elif (target := _target(step, entry, path, made)) != path:
            if entry["copy"]:
                copy_input(made, target, path)
                inputs.append(target)
            elif link_input(made, target, path):
                links[path] = target
                path = target
        inputs.append(path)
    for path, entries in generated.items():
        from watchbill.setup.generated import generate

        write_generated(made, path, generate(step, entries).encode())
    step.inputs = list(dict.fromkeys(inputs))
    vars(step)["_set_up"] = {"links": links}
    drop_old_links(made)
    for output in step.outputs:
        require_own(made, step.path, output)


def local(step: Step, name: str | os.PathLike[str]) -> str:
    return os.path.normpath(os.path.join(step.work_dir, name))


def _target(step: Step, entry: InputFile, path: str, made: Made) -> str:
    """Where the input really is, once fetched if need be."""
    target, url = entry["target"], entry["url"]
    if entry["package"] is not None:
        return beside.find(step, target or entry["filename"], entry["package"])
    if entry["database"]:
        component = entry["database_component"] or step.component.name
        place = f"{component}/{entry['database']}/{target or entry['filename']}"
        target, url = databases.path_of(step, place), url or databases.url_of(step, place)
    elif entry["work_dir_target"]:
        target = os.path.normpath(os.path.join(step.base_work_dir, entry["work_dir_target"]))
    else:
        target = local(step, target) if target else path
    checksum = entry["checksum"]
    is_checked = checksum and made.origin(target) == checksum and made.is_as_left(target)
    if (url or entry["database"]) and not is_checked:
        databases.fetch(step, url, target, checksum)
        if checksum:
            made.note(target, checksum, stamp(target, made.directory))
    return str(target)
