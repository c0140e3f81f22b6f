"""A suite in which each of the ocean's pieces is an ordinary step."""

from pathlib import Path

import watchbill as wb
from contest import ocean_pieces, trial

TRIAL = trial.read_trial()


class Piece(wb.Step):
    def __init__(self, component, function, source, path):
        super().__init__(component, path.stem)
        self.call = (function, source, path)

    def run(self):
        function, *arguments = self.call
        function(*arguments)


bench = wb.Component("bench")
task = wb.Task(bench, "ocean")
for piece in ocean_pieces.pieces(Path(TRIAL["data"]), Path(TRIAL["scratch"], "out")):
    task.add_step(Piece(bench, *piece))
bench.add_task(task)
