"""A step that read another's files without declaring them must follow it all the same."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from watchbill.workdir.completion import Standing

if TYPE_CHECKING:
    from watchbill.base.types import StepEntry


def add_observed_edges(
    work_dir: str, steps: Mapping[str, StepEntry], standings: Mapping[str, Standing]
) -> None:
    """Of several steps that wrote one undeclared file, the first counts as its maker."""
    makers = {file: path for path in reversed(list(standings)) for file in standings[path].strays}
    makers |= {f"{work_dir}/{path}": path for path in steps}
    makers |= {file: path for path, step in steps.items() for file in step["outputs"]}

    @functools.cache
    def maker_of(place: str) -> str | None:
        above = os.path.dirname(place)
        return makers.get(place) or (maker_of(above) if above != place else None)

    shared = {os.path.dirname(file) for file in makers if not maker_of(os.path.dirname(file))}
    for path, standing in standings.items():
        if standing.basis is not None:
            found = {maker_of(place) for place in standing.basis.reads.places(shared)}
            found.update(map(maker_of, standing.updated))
            steps[path]["read_from"] = sorted(map(str, found - {None, path}))
