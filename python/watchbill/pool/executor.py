"""The pool as its user sees it."""

from __future__ import annotations

import concurrent.futures
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from watchbill.base.errors import Refusal
from watchbill.pool.driver import Driver
from watchbill.pool.facts import Cost, Lease
from watchbill.pool.future import Future
from watchbill.pool.groups import name_of
from watchbill.pool.mapping import Map
from watchbill.pool.options import Options, Outputs

if TYPE_CHECKING:
    import distributed

Result = TypeVar("Result")


class Executor(concurrent.futures.Executor):
    """The pool, which is a `concurrent.futures.Executor` whose workers may be on several nodes."""

    def __init__(self, driver: Driver, options: Options, parent: Executor | None = None) -> None:
        self._driver = driver
        self._exchange = driver.exchange
        self._options = options
        self._groups = driver.groups(options)
        self._known = self._groups.known
        # Dask reads this to know how many tasks to give an executor at once.
        self._max_workers = driver.terms["workers"] * driver.terms["pieces_per_worker"]
        self._parent = parent  # a wb.Pool ends when nothing refers to it

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        """Have a worker call `fn` with copies of these arguments, and return its `Future`."""
        try:
            known = self._known.get(fn)
        except TypeError:  # it cannot be hashed
            known = None
        if known is not None and known.function is fn and known.holds():
            group = known.group
        else:
            group, args = self._groups.resolve(fn, args)
        exchange = self._exchange
        future: Future[Result] = Future(exchange, group)
        try:
            future._piece = exchange.submit(group, [args, kwargs] if kwargs else args, future)
        except Exception as error:
            if not exchange.closed:
                future._piece = exchange.next_piece()
                self._driver.unsendable(future, future._piece, error)
        if not future._piece:
            raise self._driver.closed_error()
        return future

    def map(
        self,
        fn: Callable[..., Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
        progress: bool = False,
    ) -> Iterator[Result]:
        """Call `fn` on each item, and yield the results in order. `chunksize` is ignored."""
        if buffersize is not None and not isinstance(buffersize, int):
            raise TypeError("buffersize must be an integer or None")
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be None or > 0")
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if isinstance(self._options.outputs, tuple):
            raise Refusal(
                "every item of this map would have the same outputs",
                "give outputs= a function from an item to its paths",
            )
        if self._exchange.closed:
            raise self._driver.closed_error()
        deadline = None if timeout is None else time.monotonic() + timeout
        items, length = _items_of(iterables)
        first = self._exchange.reserve_items()
        name = self._options.name or name_of(fn)
        group = self._groups.define(name, fn, first_item=first, single=len(iterables) == 1)
        bar = _progress_bar(name, length) if progress else None
        finite = length is not None
        work = Map(self._driver, group, first, items, finite=finite, buffersize=buffersize, bar=bar)
        self._driver.begin_map(work)
        work.start()
        return _Results.of(work, work.runs(deadline), self)

    def options(
        self,
        *,
        name: str | None = None,
        node: str | None = None,
        cores: int | None = None,
        memory: int | str | None = None,
        gpus: int | None = None,
        timeout: float | None = None,
        retries: int | None = None,
        fresh: bool | None = None,
        outputs: Outputs | Callable[..., Outputs] | None = None,
        may_fail: bool | None = None,
    ) -> Executor:
        """Return a view of the same pool, whose pieces have these options too."""
        options = self._options.changed(
            name=name,
            node=node,
            cores=cores,
            memory=memory,
            gpus=gpus,
            timeout=timeout,
            retries=retries,
            fresh=fresh,
            outputs=outputs,
            may_fail=may_fail,
        )
        return Executor(self._driver, options, self)

    def dask(self) -> AbstractContextManager[distributed.Client]:
        """Return a context manager that gives a Dask client on the pool's workers."""
        return self._driver.dask()

    @property
    def engine(self) -> str:
        """What carries the pieces to the workers, which is "embedded" or "dask"."""
        return self._driver.terms["engine"]

    @property
    def lease(self) -> Lease:
        """A `Lease` that describes the workers that the pool has now."""
        return self._driver.lease()

    @property
    def cost(self) -> Cost:
        """The `Cost` of the pool so far, which is final once the pool is shut down."""
        return self._driver.cost()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more pieces, and end the workers once the submitted ones are done."""
        self._driver.shutdown(wait=wait, cancel_futures=cancel_futures)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._driver.abort() if isinstance(error, KeyboardInterrupt) else self.shutdown()

    def __reduce__(self) -> Any:
        raise TypeError("a pool cannot be sent to a worker; pieces cannot submit other pieces")


class _Results(itertools.chain[Any]):
    """A map's results. Being a chain, it gives each without running any Python."""

    _work: Map
    _runs: Generator[Iterator[Any]]
    _pool: Executor

    @classmethod
    def of(cls, work: Map, runs: Generator[Iterator[Any]], pool: Executor) -> Self:
        results: Self = cls.from_iterable(runs)  # type: ignore[assignment]
        results._work, results._runs, results._pool = work, runs, pool
        return results

    def close(self) -> None:
        self._runs.close()

    def __del__(self) -> None:
        self._work.unwanted()


def _items_of(iterables: tuple[Iterable[Any], ...]) -> tuple[Iterator[Any], int | None]:
    """Containers are copied, so that changing them afterwards cannot change the map."""
    copies = [tuple(each) if type(each) in (list, set, dict) else each for each in iterables]
    lengths = [length for each in copies if (length := _length(each)) is not None]
    items = iter(copies[0]) if len(copies) == 1 else zip(*copies, strict=False)
    return items, min(lengths, default=None)


def _length(iterable: Any) -> int | None:
    try:
        return len(iterable)
    except (OverflowError, TypeError):
        return None


def _progress_bar(name: str, length: int | None) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc=name, total=length, unit="piece")
