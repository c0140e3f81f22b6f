"""Starting a stock Dask scheduler or worker, as all that a process of a lease does."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from distributed.comm.addressing import unparse_host_port

from watchbill.base.errors import Refusal
from watchbill.pool.dask import settings
from watchbill.process import place

if TYPE_CHECKING:
    from watchbill.base.types import DaskSpec

# A server often ends because another process has, and that one's end must be reported first.
_SECONDS_TO_LINGER = 1


def serve(spec: DaskSpec, run: Callable[[dict[str, Any]], Awaitable[str]]) -> NoReturn:
    """`run` is given the keywords for a server. It should never end, and if it does, says why."""

    async def main() -> str:
        with settings.credentials(spec["key"]) as security:
            return await run(
                {
                    "host": f"tls://{unparse_host_port(spec['host'], 0)}",
                    "security": security,
                    "dashboard": False,
                    "dashboard_address": "127.0.0.1:0",
                }
            )

    settings.configure_server_process()
    why = asyncio.new_event_loop().run_until_complete(main())
    time.sleep(_SECONDS_TO_LINGER)
    raise Refusal(why)


async def start(server: Any) -> None:
    """Dask insists on opening an HTTP port, which asks for no key, so that is closed at once."""
    await server
    server.http_server.stop()


@contextlib.contextmanager
def brief_directory() -> Iterator[str]:
    """For a server that will hold no data. Dask makes a directory for each, and imports from it."""
    path = list(sys.path)
    with tempfile.TemporaryDirectory(prefix="watchbill-") as directory:
        yield directory
        sys.path[:] = path


def announce(contact: str) -> None:
    assert place.link is not None
    place.link.send({"type": "Listening", "contact": contact})


def scheduler_address() -> str:
    """Waits for the lease to say where this worker's scheduler is."""
    assert place.link is not None
    message = place.link.receive()
    if message is None or message["type"] != "DaskReady":
        raise Refusal("the pool ended before its Dask scheduler had started")
    return message["address"]
