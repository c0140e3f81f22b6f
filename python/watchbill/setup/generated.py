"""Inputs that set-up writes: Jinja2 templates and Fortran namelists."""

from __future__ import annotations

import os

from watchbill.base.errors import Refusal
from watchbill.base.text_files import read_text
from watchbill.model.step import GeneratedFile, Step
from watchbill.setup import beside


def generate(step: Step, entries: list[GeneratedFile]) -> str:
    """The text of one file, from each declaration of it in turn."""
    last = entries[-1]
    if last["generate"] == "template":
        return _render(_source(step, last), {"step": step, "config": step.config, **last["values"]})
    from watchbill.science.namelists.namelist import Namelist

    namelist = Namelist(f"{last['filename']} of step '{step.path}'")
    for entry in entries:
        if entry["target"]:
            namelist.read(_source(step, entry))
        namelist.override(entry["values"])
    return namelist.text()


def _source(step: Step, entry: GeneratedFile) -> str:
    return beside.find(step, entry["target"] or "", entry["package"])


def _render(file: str, values: dict[str, object]) -> str:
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
