"""The `watchbill` command, which is written in C++."""

import os
import signal
import sys


def _open_closed_streams() -> None:
    """Or the lock or a socket would take such a stream's number, and steps' output be dropped."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            os.set_inheritable(number := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, open(number, mode, closefd=False))  # noqa: SIM115


def main() -> None:
    _open_closed_streams()
    # Python's own handler would only set a flag that the core never looks at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # If our caller ignored it, the kernel would discard our children's exit statuses.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    from watchbill import _core  # only now: a KeyboardInterrupt as it loads would crash it

    sys.exit(_core.run_command_line(sys.argv[1:]))


if __name__ == "__main__":
    main()
