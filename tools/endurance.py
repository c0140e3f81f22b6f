#!/usr/bin/env python3
"""Check that descriptors and memory stay flat over many steps, and many pieces on each engine.

Every long-lived process of a run is measured after a tenth of the work, and again at its end.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import Suite

MOST_DESCRIPTORS = 2  # a neighbouring step may be starting at one look and not at the other
MOST_MIB = 8

LOOK = """
import json, psutil

top = Path(__file__).parent

def figures():
    me = psutil.Process()
    return me.num_fds(), me.memory_info().rss / 2**20

def look(**others):
    parents = zip(("fork server", "resident", "scheduler"), psutil.Process().parents())
    seen = {name: (p.num_fds(), p.memory_info().rss / 2**20) for name, p in parents}
    with (top / "looks").open("a") as looks:
        print(json.dumps(seen | others), file=looks)
"""

STEPS = """
class Counted(wb.Step):
    def run(self):
        with (top / "count").open("ab", buffering=0) as count:
            count.write(b".")
            if count.tell() in (COUNT // 10, COUNT):
                look()

for number in range(COUNT):
    task.add_step(Counted(component, f"s{number}"))
"""

PIECES = """
@step(workers=1)
def pieces(step, pool):
    for tenth in range(10):
        for start in range(0, COUNT // 10, 1000):
            futures = [pool.submit(abs, -number) for number in range(start, start + 1000)]
            assert [future.result() for future in futures] == list(range(start, start + 1000))
        if tenth in (0, 9):
            look(driver=figures(), worker=pool.submit(figures).result())
"""


def stays_flat(title, source, count, config=None):
    with tempfile.TemporaryDirectory() as directory:
        suite = Suite(directory, f"COUNT = {count}\n{LOOK}{source}", config)
        run = suite.start("--quiet", "--cores-per-node", 2)
        printed, _ = run.communicate()
        assert run.returncode == 0, printed
        early, late = map(json.loads, (suite.directory / "looks").read_text().splitlines())
    print(f"{count:,} {title}")
    flat = True
    for name, (descriptors, memory) in early.items():
        now_descriptors, now_memory = late[name]
        grew = now_descriptors - descriptors > MOST_DESCRIPTORS or now_memory - memory > MOST_MIB
        flat = flat and not grew
        print(
            f"  {name:12}{descriptors:3} -> {now_descriptors:3} descriptors"
            f"{memory:8.1f} -> {now_memory:5.1f} MiB{'  GREW' if grew else ''}",
            flush=True,
        )
    return flat


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--pieces", type=int, default=1_000_000)
    options = parser.parse_args()
    flat = [stays_flat("steps", STEPS, options.steps)]
    for engine in ("embedded", "dask"):
        config = f"[pool]\nengine = {engine}\n"
        flat.append(stays_flat(f"pieces on {engine}", PIECES, options.pieces, config))
    sys.exit(not all(flat))


if __name__ == "__main__":
    main()
