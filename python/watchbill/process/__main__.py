"""What a launcher starts on each node."""

import sys

from watchbill import _core

_core.live_remotely(sys.argv[1])
