"""Stretches a Unix socket across a Dask connection, with the memory files that are sent on it.

A message is either bytes of the stream or the size of a file. A file's contents follow it, and
then the bytes that it came with.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import mmap
import socket
from collections.abc import Sequence

from distributed.comm.core import Comm
from distributed.protocol.serialize import to_serialize

from watchbill import _core

_LONGEST_READ = 256 << 10
_LARGEST_COPIED = 16 << 10  # into Dask's message; more than this goes in a frame of its own
_PART_OF_A_FILE = 2 << 20  # small enough to stay in the receiver's cache until it is written


async def carry(local: socket.socket, comm: Comm) -> None:
    """Returns when either side has ended, and closes both."""
    local.setblocking(False)
    directions = [
        asyncio.create_task(_send(local, comm)),
        asyncio.create_task(_receive(comm, local)),
    ]
    try:
        done, _ = await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(OSError):  # which is how Dask reports a closed connection too
            done.pop().result()
    finally:
        for direction in directions:
            direction.cancel()
        await asyncio.gather(*directions, return_exceptions=True)
        local.close()
        comm.abort()


async def readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def _send(local: socket.socket, comm: Comm) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(local, ready.set)
    try:
        while await ready.wait():
            ready.clear()
            try:
                data, files, flags, _ = socket.recv_fds(local, _LONGEST_READ, 1)
            except BlockingIOError:
                continue
            if not data or flags & socket.MSG_CTRUNC:
                return
            for file in files:
                await _send_file(file, comm)
            await comm.write(data if len(data) <= _LARGEST_COPIED else to_serialize(data))
    finally:
        loop.remove_reader(local)


async def _send_file(file: int, comm: Comm) -> None:
    with open(file, "rb"):
        contents = memoryview(mmap.mmap(file, 0, prot=mmap.PROT_READ))
    await comm.write(len(contents))
    for start in range(0, len(contents), _PART_OF_A_FILE):
        await comm.write(to_serialize(contents[start : start + _PART_OF_A_FILE]))


async def _receive(comm: Comm, local: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    while True:
        message = await comm.read()
        if isinstance(message, int):
            with open(_core.memory_file("watchbill-payload"), "wb") as file:
                _core.reserve_huge_pages(file.fileno(), message)
                while file.tell() < message:
                    file.write(await comm.read())
                file.flush()
                message = memoryview(await comm.read())
                await _pass_files(local, message[:1], [file.fileno()])
            message = message[1:]
        await loop.sock_sendall(local, message)


async def _pass_files(local: socket.socket, byte: memoryview, files: Sequence[int]) -> None:
    while True:
        try:
            socket.send_fds(local, [byte], files)
            return
        except OSError as error:  # the reader is behind, with bytes or with descriptors
            if error.errno not in (errno.EAGAIN, errno.ETOOMANYREFS):
                raise
        await asyncio.sleep(0.001)
