"""What the user asks of a set-up, and the order in which its config options are layered."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from watchbill.base.errors import Refusal
from watchbill.config import DEFAULTS, Config
from watchbill.model.component import Component
from watchbill.workdir.catalog import SetUpCall


@dataclass
class Request:
    """What the user asked of a set-up, besides its tasks."""

    work_dir: str
    suite: str = "custom"
    suite_config: str | None = None
    config_file: str | None = None
    baseline_dir: str | None = None
    machine: str | None = None
    clean: bool = False
    # Options from flags, by section. The section "" is the component's own.
    options: dict[str, dict[str, str]] = field(default_factory=dict)
    again: SetUpCall | None = None

    def __post_init__(self) -> None:
        self.work_dir = os.path.realpath(self.work_dir)
        if self.suite in ("task", "step") or not re.fullmatch(r"\w[\w.+ -]*", self.suite):
            raise Refusal(
                f"a suite cannot be called {self.suite!r}",
                "use letters, digits, _, - and ., and neither 'task' nor 'step'",
            )
        if self.config_file is not None:
            self.config_file = os.path.abspath(self.config_file)
            if not os.path.exists(self.config_file):
                raise Refusal(f"there is no config file {self.config_file}", "check its path")
        if self.baseline_dir is not None:
            self.baseline_dir = os.path.realpath(self.baseline_dir)
            if not os.path.isdir(self.baseline_dir) or self.baseline_dir == self.work_dir:
                raise Refusal(
                    f"{self.baseline_dir} cannot be the baseline: it is no other work directory",
                    "give the work directory of an earlier run",
                )

    def config_for(self, component: Component, machine_files: list[str]) -> Config:
        """The options that all of a component's tasks start from, the weakest first."""
        name = component.name.replace("/", "_")
        config = Config(f"{name}.cfg")
        for file in (DEFAULTS, *machine_files, *filter(None, [self.suite_config])):
            config.add_from_file(file)
        for stem in dict.fromkeys((name, os.path.basename(component.name))):
            file = f"{component.directory}/{stem}.cfg"
            is_own = file not in (self.config_file, f"{self.work_dir}/{config.filepath}")
            if is_own and os.path.isfile(file):
                config.add_from_file(file)
        config.append(component.config)
        if self.config_file:
            config.add_user_config(self.config_file)
        flags = {section or name: options for section, options in self.options.items()}
        config.read_dict(flags, source="the command line", user=True)
        return config
