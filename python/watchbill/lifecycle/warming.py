"""Work done once in a fork server, so that no step has to repeat it."""

from __future__ import annotations

import contextlib
import json
import pickle
from collections import Counter

from watchbill.base.errors import Refusal
from watchbill.config.stored import stored_config
from watchbill.lifecycle.waiting import require_in_sight
from watchbill.model.component import Component
from watchbill.model.step import Step
from watchbill.observing import calls, imports, journal
from watchbill.observing.basis import Basis
from watchbill.process import place
from watchbill.workdir import pickles
from watchbill.workdir.catalog import SNAPSHOTS, STATE, Catalog
from watchbill.workdir.step_files import StepFiles

_MOST_CONFIGS = 64
_REHEARSALS = 4


def warm(work_dir: str) -> None:
    """Parse the config files that the most steps share, and make what every step needs."""
    require_in_sight(work_dir)
    catalog = Catalog.read(work_dir)
    if catalog:
        imports.count_as_rewritten(catalog.written)
        store_snapshot(work_dir, catalog.ran)
    _rehearse(work_dir)
    users = Counter(step["config"] for step in catalog.steps.values()) if catalog else Counter()
    for path, count in users.most_common(_MOST_CONFIGS):
        # A file that is bad now fails the steps that read it, and no others.
        if count > 1:
            with contextlib.suppress(Refusal):
                stored_config(path).load()


def store_snapshot(work_dir: str, ran_at_set_up: calls.Ran | None) -> None:
    if imports.snapshot:
        imports.snapshot.ran_at_set_up = ran_at_set_up
        with contextlib.suppress(OSError):  # if the disk is full, each step will say so
            imports.snapshot.store(f"{work_dir}/{SNAPSHOTS}")


def _rehearse(work_dir: str) -> None:
    """Python fills its caches on first use, and a forked step would copy a page for each."""
    step = Step(Component("rehearsal"), "step")
    contents = pickles.dumps(step, step)
    for _ in range(_REHEARSALS):
        json.dumps(pickle.loads(contents).inputs, allow_nan=False)
        place.here()
        StepFiles(f"{work_dir}/{STATE}").prepare("step", set(), {}, ())
        with journal.Span() as span, contextlib.suppress(OSError):
            if imports.snapshot is not None:
                seen = journal.Seen.of(span.entries)
                Basis.of(seen, imports.snapshot, [], f"{work_dir}/{SNAPSHOTS}").to_json()
