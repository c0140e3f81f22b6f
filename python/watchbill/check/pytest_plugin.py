"""The `task_parallel_safe` fixture, which pytest finds wherever watchbill is installed."""

from __future__ import annotations

import functools
from collections.abc import Callable

import pytest

import watchbill


@pytest.fixture
def task_parallel_safe(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., None]:
    """Call it with a step. It fails the test with each rule that the step breaks."""
    scratch = tmp_path_factory.mktemp("check")
    return functools.partial(watchbill.check_task_parallel_safe, scratch=scratch)
