"""The pool that a step is handed."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from typing import TYPE_CHECKING

from watchbill.pool import failures
from watchbill.pool.driver import Driver
from watchbill.pool.executor import Executor
from watchbill.pool.options import Receipts, WorkerStart
from watchbill.process import place

if TYPE_CHECKING:
    from watchbill.base.types import StepSpec


@contextlib.contextmanager
def step_pool(
    spec: StepSpec, logger: logging.Logger, work_dir: str, basis: object = None, step: object = None
) -> Iterator[Executor]:
    """Leaving the block waits for every piece, and raises if one failed, looked at or not.

    For `basis`, see `Receipts`. `step` may say how its workers start, as `Resources` does.
    """
    terms = spec.get("lease")
    assert place.link is not None and terms is not None
    driver = Driver(
        place.link,
        terms,
        Receipts(str(work_dir), basis),
        WorkerStart.of(step, place.first_environment, place.shared),
    )
    try:
        yield Executor(driver, driver.options)
        driver.shutdown()
    except BaseException as error:
        driver.abort()
        if isinstance(error, BrokenExecutor) and not isinstance(error, failures.WorkerLost):
            _raise_uncovered(driver)  # a lost node's pieces say more
        for failure, line in driver.first_failures:
            if failure is error and not isinstance(error, failures.WorkerLost):
                raise failures.PieceFailed(line) from error
        raise
    finally:
        for advice in driver.cost().advice:
            logger.warning("%s", advice)
    _raise_uncovered(driver)


def _raise_uncovered(driver: Driver) -> None:
    if driver.first_failures:
        error, line = driver.first_failures[0]
        if driver.uncovered > 1:
            raise failures.PieceFailed(f"{line} (and {driver.uncovered - 1} more)") from error
        if isinstance(error, failures.WorkerLost):
            raise error
        raise failures.PieceFailed(line) from error
    if driver.broken is not None:
        raise driver.broken
    if not driver.tolerant and (losses := driver.exchange.idle_losses()):
        raise failures.loss_of(losses[0], driver.owner)
