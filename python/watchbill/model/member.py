"""What steps and tasks have in common: a name, a directory and a config."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from watchbill.base.errors import Refusal
from watchbill.config import Config

if TYPE_CHECKING:
    from watchbill.model.component import Component

PathLike = str | os.PathLike[str]


def inside_work_dir(path: PathLike, what: str) -> str:
    """A relative path in its plain form. Refuses one that leads out of the work directory."""
    plain = os.path.normpath(path)
    if os.path.isabs(plain) or plain.split("/")[0] in (".", "..") or not plain.isprintable():
        raise Refusal(
            f"{what} would be at {os.fspath(path)!r}, which is no place inside the work directory",
            "give it a relative path of printable characters",
        )
    return plain


class Member:
    def __init__(
        self, component: Component, name: str, subdir: PathLike | None, indir: PathLike | None
    ) -> None:
        if not hasattr(component, "tasks") or not isinstance(name, str) or not name:
            raise Refusal(
                f"a {type(self).__name__} was given {component!r} and {name!r}",
                "pass its component, then its name",
            )
        self.component = component
        self.name = name
        if subdir is None:
            subdir = name if indir is None else os.path.join(indir, name)
        self.subdir = os.path.normpath(subdir)
        self.path: str = inside_work_dir(os.path.join(component.name, subdir), f"'{name}'")
        self.config = Config()
        self.config_filename = ""
        self.has_shared_config = False
        # These are known from set-up on.
        self.work_dir = ""
        self.base_work_dir = ""
        self.baseline_dir: str | None = None

    def set_shared_config(self, config: Config, link: str | None = None) -> None:
        """Share a config that has a `filepath`. `link` names the link to it in this directory."""
        if config.filepath is None:
            raise Refusal(
                f"the config shared with '{self.path}' has no file",
                "make it with Config(filepath=...), relative to the work directory",
            )
        self.component.add_config(config)
        self.config = config
        self.config_filename = link or os.path.basename(config.filepath)
        self.has_shared_config = True

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            kind = type(self).__name__
            if "path" in vars(self):
                return object.__getattribute__(self, name)  # raises Python's own error
            raise AttributeError(
                f"this {kind} has no '{name}' yet: "
                f"call super().__init__(component, name) first in {kind}.__init__"
            )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {vars(self).get('path', '')}>"
