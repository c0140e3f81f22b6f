"""What a launcher starts on each node."""

import sys

from watchbill import _core

_core.run_launched_resident(sys.argv[1])
