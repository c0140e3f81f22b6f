"""Pieces that several test files use. Workers import this, so it stays light."""

import ctypes
import os
import time


def append(path, line):
    """In one write, which no kill can cut short."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value


def hold(directory):
    """Notes its process in `held`, and runs until `release` exists."""
    append(directory / "held", os.getpid())
    until((directory / "release").exists)
    return os.getpid()


def occupy(pool, directory, count=4):
    """Returns once `count` pieces are running `hold`."""
    futures = [pool.submit(hold, directory) for _ in range(count)]
    until(lambda: len(lines(directory / "held")) == count)
    return futures


def release(directory):
    (directory / "release").touch()


def meet(directory, count):
    """Returns only when `count` such pieces run at once."""
    import watchbill as wb

    append(directory / "met", os.getpid())
    until(lambda: len(lines(directory / "met")) >= count)
    return wb.here()


def stick_in_c(path):
    """Keeps the GIL, so that no Python in its worker can run."""
    append(path, os.getpid())
    ctypes.PyDLL(None).sleep(600)


def is_gone(pid):
    return not os.path.exists(f"/proc/{pid}")


def whole(pool, workers=4):
    until(lambda: pool.lease.workers == workers)
