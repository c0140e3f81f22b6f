"""What the catalog and the lifecycle need to know of each step that has been set up."""

from __future__ import annotations

import functools
import logging
import os
import pickle

from watchbill.base.errors import Refusal
from watchbill.base.fingerprint import Fingerprinter, fingerprint
from watchbill.base.spelling import nearest
from watchbill.config import Config
from watchbill.model.component import Component
from watchbill.model.member import Member
from watchbill.model.resources import request_of
from watchbill.model.shared import Shared
from watchbill.model.step import Step
from watchbill.setup.code import CodeIndex
from watchbill.setup.inputs import local
from watchbill.workdir import pickles
from watchbill.workdir.catalog import RECIPES, Catalog, StepRecord
from watchbill.workdir.completion import AFTER_RUN

# A change to these cannot change what a step makes.
_IMMATERIAL = frozenset(
    {"name", "path", "subdir", "base_work_dir", "config", "config_filename", "has_shared_config"}
    | {"logger", "timeout", "estimate", "memory", "min_memory", "max_memory", "retries"}
    | {"cached", "run_as_subprocess", "task_parallelism_allowed", "baseline_dir", "_set_up"}
)
_LEFT_OUT_IF_EMPTY = frozenset(
    {"shared", "input_data", "inputs", "outputs", "validate_vars", "properties_to_check"}
    | {"dependencies", "optional_dependencies"}
)
_MOST_LINKS = 40


class _Attributes:
    """A digest of each of a step's attributes, in which other steps count by their paths."""

    def __init__(self, step: Step) -> None:
        self.others: set[str] = set()
        fingerprinter = Fingerprinter(self._stand_in)
        values = {
            name: value
            for name, value in vars(step).items()
            if name not in _IMMATERIAL and (name not in _LEFT_OUT_IF_EMPTY or _is_filled(value))
        }
        if step.validate_vars or type(step).validate_baselines is not Step.validate_baselines:
            values["baseline_dir"] = step.baseline_dir
        try:
            self.digests = {name: fingerprinter.of(value) for name, value in values.items()}
        except (TypeError, pickle.PicklingError, RecursionError, Refusal) as error:
            raise pickles.unpicklable(step, error) from None
        self.digests["class"] = fingerprinter.of(type(step))
        self.modules = fingerprinter.modules
        classes = {f"{base.__module__}.{base.__qualname__}" for base in type(step).__mro__}
        self.roots = sorted(fingerprinter.named | classes)

    def _stand_in(self, value: object) -> object:
        if isinstance(value, Member) and value.work_dir:
            self.others.add(value.path)
            return value.path
        if isinstance(value, Component):
            return type(value), {**value.__getstate__(), "directory": None}
        if isinstance(value, Shared):
            return value.key, pickle.loads(value._recipe)[0]  # the loader, for its modules
        if isinstance(value, Config):
            return value.path or {key: entry.value for key, entry in value.entries().items()}
        return value.name if isinstance(value, logging.Logger) else None


def _is_filled(value: object) -> bool:
    return not isinstance(value, list | dict) or bool(value)


class Describer:
    def __init__(self, steps: dict[str, Step], catalog: Catalog, code: CodeIndex) -> None:
        self._steps = steps
        self._catalog = catalog
        self._code = code
        self._real = functools.cache(os.path.realpath)
        self._attributes = {path: _Attributes(step) for path, step in steps.items()}
        self._summary = functools.cache(lambda path: fingerprint(self._attributes[path].digests))
        self._made = {self._plain(path) for step in steps.values() for path in step.outputs}
        self._homes = {self._plain(step.work_dir): path for path, step in steps.items()}

    def describe(
        self, step: Step, suite: str, from_setup: list[str], asked: list[list[str]]
    ) -> StepRecord:
        """The step's entry in the catalog. The step itself gains what its lifecycle needs.

        `from_setup` are the outputs that its setup() wrote, and `asked` the options that it read.
        """
        attributes = self._attributes[step.path]
        digests = dict(attributes.digests)
        if others := sorted(
            path for path in attributes.others - {step.path} if path in self._steps
        ):
            digests["other steps"] = fingerprint([self._summary(path) for path in others])
        outputs = list(dict.fromkeys(map(self._plain, step.outputs)))
        inputs = [path for path in map(self._as_made, step.inputs) if path not in outputs]
        plan = request_of(step, step.uses_pool)
        plan.update({"name": step.name, "inputs": inputs, "outputs": outputs})
        if not step.task_parallelism_allowed:
            plan["alone"] = True
        for shared in step.shared:
            self._catalog.shared[shared.key] = shared.plan_entry(
                lambda: f"{step.base_work_dir}/{RECIPES}"
            )
        if step.shared:
            plan["shared"] = [shared.key for shared in step.shared]
        _require_one_way_to_run(step)

        awaited, watched = list(step.inputs), list(step.inputs)
        edges = {"needs": [self._homes[p] for p in inputs if p in self._homes], "follows": []}
        for name, other in ({} if step.cached else step.dependencies).items():
            required = name not in step.optional_dependencies
            edges["needs" if required else "follows"].append(other.path)
            if not other.cached:
                watched.append(f"{other.work_dir}/{AFTER_RUN}")
                awaited += watched[-1:] if required else []
        plan["needs"] = [path for path in edges["needs"] if path != step.path]
        plan["follows"] = [path for path in edges["follows"] if path != step.path]
        if step.baseline_dir:
            watched += [os.path.join(step.baseline_dir, name) for name in step.validate_vars]
        linked = [local(step, entry["filename"]) for entry in step.input_data]
        own = [path for path in linked if path in step.outputs or not os.path.islink(path)]
        kept = [
            path for path in own if path in step.outputs or path.startswith(step.work_dir + "/")
        ]
        facts: pickles.SetUpFacts = {
            "attributes": digests,
            "config": step.config.path,
            "awaited": awaited,
            "watched": watched,
            "kept": [*kept, *from_setup],
            "links": vars(step).get("_set_up", {}).get("links", {}),
            "roots": attributes.roots,
            "asked": asked,
        }
        vars(step)["_set_up"] = facts
        return {
            "plan": plan,
            "suite": suite,
            "component": step.component.name,
            "config": step.config.path,
            "cached": step.cached,
            "attributes": digests,
            "code": self._code.key_for(type(step), attributes.modules),
            "made": step.outputs,
            "from_setup": from_setup,
        }

    def _plain(self, path: str) -> str:
        """With every link resolved but the last, since an output may itself be a link."""
        directory, name = os.path.split(path)
        return os.path.join(self._real(directory), name)

    def _as_made(self, path: str) -> str:
        """The declared output that an input leads to or lies in, or else its real path."""
        for _ in range(_MOST_LINKS):
            path = above = self._plain(path)
            while above != "/":
                if above in self._made:
                    return above
                above = os.path.dirname(above)
            if not os.path.islink(path):
                break
            path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
        return path


@functools.cache
def _misspelt_run(kind: type[Step]) -> tuple[str, str] | None:
    """In a class with no work to do, a method's name and the name that it resembles."""
    if kind.run is Step.run and kind.runtime_setup is Step.runtime_setup:
        for name in sorted(set(dir(kind)) - set(dir(Step))):
            if meant := nearest(name.lower(), ("run", "run_with_pool")):
                return name, meant
    return None


def _require_one_way_to_run(step: Step) -> None:
    kind: type = type(step)
    if step.uses_pool and step.args is not None:
        raise Refusal(
            f"step '{step.path}' has both args and run_with_pool", "split it into two steps"
        )
    if not step.uses_pool and step.args is None and (slip := _misspelt_run(kind)):
        raise Refusal(
            f"step '{step.path}' would do nothing: its method '{slip[0]}' is never called",
            f"did you mean '{slip[1]}'?",
        )
    if step.workers is not None and not step.uses_pool:
        raise Refusal(
            f"step '{step.path}' asks for workers but has no run_with_pool",
            "define run_with_pool(self, pool) in the place of run(self)",
        )
