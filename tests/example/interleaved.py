"""The ocean example, made to meet itself where shared state would show: two pieces of one worker
inside their plots or about to write, and two steps inside their plots."""

import sys
import threading
import time
from pathlib import Path

from matplotlib.figure import Figure

import watchbill as wb
from watchbill.science.netcdf import NetCDF

sys.path.append(str(Path(__file__).parents[2] / "examples"))
import ocean_analysis

pair = threading.Barrier(2, timeout=100)
savefig, write = Figure.savefig, NetCDF.write


def meet(path):
    step = path.parent
    if step.name == "maps" or (step.name == "climatology" and path.stem != "ANN"):
        pair.wait()
        (step / "met").touch()
    elif step.name.startswith("plot_"):
        (step / "met").touch()
        while len(list(step.parent.glob("plot_*/met"))) < 2:
            time.sleep(0.02)


def savefig_together(figure, path):
    meet(path)
    savefig(figure, path)


def write_together(netcdf, dataset, path, **options):
    meet(path)
    write(netcdf, dataset, path, **options)


Figure.savefig, NetCDF.write = savefig_together, write_together


class Analysis(ocean_analysis.Analysis):
    def configure(self):
        super().configure()
        for name in ("climatology", "maps"):
            self.steps[name].set_resources(workers=1, pieces_per_worker=2)


ocean = wb.Component("ocean")
analysis = Analysis(ocean, "analysis")
analysis.config.append(ocean_analysis.analysis.config)
ocean.add_task(analysis)
