"""The life of one step in its own process: the same on every node and in every way of running."""

from watchbill.lifecycle.attempt import run_step
from watchbill.lifecycle.warming import warm

__all__ = ["run_step", "warm"]
