"""Inputs that set-up writes: Jinja2 templates and Fortran namelists."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from typing import Any

from watchbill.errors import Refusal
from watchbill.spelling import suggest
from watchbill.step import Step
from watchbill.text_files import read_text

Groups = dict[str, dict[str, Any]]


def generate(step: Step, entries: list[dict[str, Any]]) -> str:
    """The text of one file, from each declaration of it in turn."""
    last = entries[-1]
    if last["generate"] == "template":
        return _render(last["file"], {"step": step, "config": step.config, **last["values"]})
    import f90nml

    groups: Groups = {}
    for entry in entries:
        if entry["file"]:
            for name, group in _read_namelist(entry["file"]).items():
                groups[name] = _overlaid(groups[name], group) if name in groups else group
        _override(groups, entry["values"], f"{entry['filename']} of step '{step.path}'")
    text = io.StringIO()
    f90nml.Namelist(groups.items()).write(text)
    return text.getvalue()


def _render(file: str, values: dict[str, Any]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(
            lambda name: read_text(os.path.join(os.path.dirname(file), name), "template")
        ),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    try:
        return str(environment.get_template(os.path.basename(file)).render(values))
    except jinja2.TemplateSyntaxError as error:
        raise Refusal(f"{file}, line {error.lineno}: {error.message}", "correct it") from None
    except jinja2.UndefinedError as error:
        raise Refusal(f"{file}: {error}", "pass it to add_template_file as a keyword") from None


def _read_namelist(file: str) -> Groups:
    import f90nml

    text = read_text(file, "namelist")
    try:
        pairs = list(f90nml.reads(text).items())
    except (ValueError, AssertionError, StopIteration, IndexError) as error:
        raise Refusal(
            f"{file} is not a Fortran namelist: {error}", "end each group with /"
        ) from None
    groups = {str(name): group for name, group in pairs}
    if len(groups) < len(pairs) or not groups:
        raise Refusal(
            f"{file} has {'a group twice' if groups else 'no namelist group'}",
            "write each group once, from &name to /, or use add_template_file",
        )
    return groups


def _overlaid(below: Any, above: Any) -> Any:
    below.patch(above) if hasattr(below, "patch") else below.update(above)
    return below


def _override(groups: Groups, options: Mapping[str, Any], what: str) -> None:
    for key, value in options.items():
        name = key.lower()
        if isinstance(value, Mapping):
            groups.setdefault(name, {}).update({k.lower(): each for k, each in value.items()})
            continue
        homes = [group for group in groups if name in groups[group]]
        if not homes:
            known = (option for group in groups.values() for option in group)
            raise Refusal(f"{what} has no option '{key}'", suggest(name, known))
        if homes[1:]:
            raise Refusal(
                f"{what} has '{key}' in the groups {' and '.join(homes)}",
                f"name the group: {{'{homes[0]}': {{'{key}': ...}}}}",
            )
        groups[homes[0]][name] = value
