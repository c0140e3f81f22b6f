"""The `watchbill` command, which is written in C++."""

import signal
import sys


def main() -> None:
    # Python's own handler would only set a flag that the core never looks at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # If our caller ignored it, the kernel would discard our children's exit statuses.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    from watchbill import _core  # only now: a KeyboardInterrupt as it loads would crash it

    sys.exit(_core.run_command_line(sys.argv[1:]))


if __name__ == "__main__":
    main()
