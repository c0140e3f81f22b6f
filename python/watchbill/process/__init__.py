"""The Python side of one process: how the core calls it, and what it does after a fork."""
