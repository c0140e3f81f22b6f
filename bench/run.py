"""Runs the benchmarks: every module here that defines `rows`, or those named."""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import json
import sys
from pathlib import Path

from harness import Row


def spread(samples: list[float]) -> str:
    return f"{min(samples):.4g} to {max(samples):.4g}" if len(samples) > 1 else "one run"


def show(row: Row) -> None:
    print(f"\n{row.work} ({row.unit})")
    for name, samples in row.samples.items():
        print(f"  {name:32} {row.median(name):12.4g}   {spread(samples)}")
    for line in [*row.verdicts(), *row.note.splitlines()]:
        print(f"  {line}")
    sys.stdout.flush()


def main() -> None:
    here = Path(__file__).parent
    topics = sorted(path.stem for path in here.glob("*.py") if "\ndef rows(" in path.read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(topics)}")
    parser.add_argument("--full", action="store_true", help="full sizes and more repeats")
    parser.add_argument("--save", type=Path, help="append the rows here, as JSON, for plot.py")
    arguments = parser.parse_args()
    for topic in arguments.topics or topics:
        for row in importlib.import_module(topic).rows(quick=not arguments.full):
            show(row)
            if arguments.save:
                with arguments.save.open("a") as saved:
                    print(json.dumps(dataclasses.asdict(row)), file=saved)


if __name__ == "__main__":
    main()
