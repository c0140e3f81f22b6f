"""What Polaris's set-up has left with a step, in the form that watchbill's own set-up leaves it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from watchbill.adapters.polaris import configs
from watchbill.base.fingerprint import Fingerprinter
from watchbill.observing.calls import Ran, ran_of
from watchbill.workdir.catalog import Declared
from watchbill.workdir.completion import AFTER_RUN
from watchbill.workdir.pickles import STEP, SetUpFacts

# These cannot change what a step makes, or they differ between the pickles that hold it.
_IMMATERIAL = frozenset(
    {"component", "tasks", "config", "config_filename", "logger", "log_filename", "machine_info"}
    | {"setup_complete", "is_dependency", "outputs", "memory", "min_memory", "max_memory"}
)


def outputs_of(step: Any) -> list[str]:
    """Without its own pickle, which the lifecycle writes."""
    outputs = (os.path.join(step.work_dir, output) for output in step.outputs)
    return [path for path in outputs if path != f"{step.work_dir}/{AFTER_RUN}"]


def model_settings(step: Any) -> list[str]:
    """The files that set-up writes for a model, which the step then edits in place."""
    names = (getattr(step, kind, None) for kind in ("namelist", "streams", "yaml"))
    files = (os.path.join(step.work_dir, name) for name in names if isinstance(name, str))
    return [file for file in files if os.path.isfile(file) and not os.path.islink(file)]


def sources_of(step: Any) -> list[str]:
    """The files that define its class and those that this inherits from."""
    modules = (sys.modules.get(base.__module__) for base in type(step).__mro__)
    return [file for module in modules if (file := getattr(module, "__file__", None))]


def set_up_at(step: Any) -> int:
    return os.stat(f"{step.work_dir}/{STEP}").st_mtime_ns


def watched_by(step: Any) -> list[str]:
    """The declared files that its result rests on."""
    ran = (other for other in step.dependencies.values() if not other.cached)
    baselines = step.validate_vars if step.baseline_dir else ()
    return [
        *step.inputs,
        *(f"{other.work_dir}/{AFTER_RUN}" for other in ran),
        *(os.path.join(step.baseline_dir, name) for name in baselines),
    ]


def facts_of(step: Any) -> SetUpFacts:
    """Of a step as it comes from its pickle."""
    import polaris

    def stand_in(value: Any) -> object:
        if isinstance(value, polaris.Step | polaris.Task):
            return value.path
        if isinstance(value, polaris.Component):
            return value.name
        return (value.filepath or "") if isinstance(value, type(step.config)) else None

    fingerprinter = Fingerprinter(stand_in)
    values = {name: value for name, value in vars(step).items() if name not in _IMMATERIAL}
    values |= {"outputs": outputs_of(step), "class": type(step)}
    attributes = {name: fingerprinter.of(value) for name, value in values.items()}
    classes = {f"{base.__module__}.{base.__qualname__}" for base in type(step).__mro__}
    own = (path for path in step.inputs if path.startswith(f"{step.work_dir}/"))
    return {
        "attributes": attributes,
        "config": configs.path_of(step),
        "awaited": list(step.inputs),
        "watched": watched_by(step),
        "kept": [path for path in own if not os.path.islink(path)],
        "roots": sorted(fingerprinter.named | classes),
    }


def declared(step: Any) -> Declared:
    facts = facts_of(step)
    made = outputs_of(step) + [f"{step.work_dir}/{AFTER_RUN}"] * bool(step.is_dependency)
    return {"config": facts["config"], "attributes": facts["attributes"], "code": "", "made": made}


def ran_at_set_up() -> Ran:
    """Polaris's set-up is not observed, but it is sure to have called these methods."""
    import polaris

    def family(kind: type) -> Iterator[type]:
        yield kind
        for child in kind.__subclasses__():
            yield from family(child)

    methods = (
        vars(kind).get(name) for kind in family(polaris.Step) for name in ("__init__", "setup")
    )
    return ran_of(method.__code__ for method in methods if method and hasattr(method, "__code__"))
