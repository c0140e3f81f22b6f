"""Work done once in a fork server, so that no step has to repeat it."""

from __future__ import annotations

import contextlib
from collections import Counter

from watchbill.config.stored import stored_config
from watchbill.errors import Refusal
from watchbill.workdir.catalog import Catalog

_MOST_CONFIGS = 64


def warm(work_dir: str) -> None:
    """Parse the config files that the most steps share."""
    catalog = Catalog.read(work_dir)
    users = Counter(step["config"] for step in catalog.steps.values()) if catalog else Counter()
    for path, count in users.most_common(_MOST_CONFIGS):
        # A file that is bad now fails the steps that read it, and no others.
        if count > 1:
            with contextlib.suppress(Refusal):
                stored_config(path).load()
