"""The `task_parallel_safe` fixture, which pytest finds wherever watchbill is installed."""

from __future__ import annotations

import functools
from collections.abc import Callable

import pytest

import watchbill


@pytest.fixture
def task_parallel_safe(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., None]:
    """A pytest fixture to call with a step. The test fails if the step breaks a rule."""
    scratch = tmp_path_factory.mktemp("check")
    return functools.partial(watchbill.check_task_parallel_safe, scratch=scratch)
