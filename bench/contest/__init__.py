"""The same work on watchbill and on its peers.

`rounds` takes the figures, and gives each trial a process of its own, `trial`. That one starts one
of the `pools`, and runs `workloads` on it.
"""
