import os
import shutil

import numpy as np
import xarray as xr

import watchbill as wb


class Init(wb.Step):
    """Shared by both tasks: builds the model and writes its initial state."""

    def __init__(self, component, subdir):
        super().__init__(component, "init", subdir=subdir)
        self.add_input_file(target="model.c", package=__package__)
        self.add_output_file("model")
        self.add_output_file("initial.bin")

    def run(self):
        compiler = self.config.get("diffusion", "compiler")
        command = [compiler, "-o", self.work_path("model"), self.work_path("model.c")]
        # An MPI wrapper needs the compiler that is installed beside it, not an environment's.
        path = [os.path.dirname(shutil.which(compiler) or "/"), os.environ["PATH"]]
        wb.here().run(command, env={**os.environ, "PATH": os.pathsep.join(path)})
        cells = self.config.getint("diffusion", "cells")
        np.sin(2 * np.pi * np.arange(cells) / cells).tofile(self.work_path("initial.bin"))


class Forward(wb.Step):
    """An MPI step: it runs on as many of its ranks as there is room for."""

    def __init__(self, component, indir, init, ntasks):
        super().__init__(component, "forward", indir=indir, ntasks=ntasks, min_tasks=1)
        self.add_input_file(work_dir_target=f"{init.path}/model")
        self.add_input_file(work_dir_target=f"{init.path}/initial.bin")
        self.add_output_file("final.bin")

    def runtime_setup(self):
        options = self.config["diffusion"]
        self.args = [["./model", options["cells"], options["steps"], options["diffusivity"]]]


class Analysis(wb.Step):
    """Its output is compared with the baseline's, and checked against theory."""

    def __init__(self, component, indir, forward):
        super().__init__(component, "analysis", indir=indir)
        self.add_input_file(work_dir_target=f"{forward.path}/final.bin")
        self.add_output_file("output.nc", validate_vars=["temperature"])

    def run(self):
        self.temperature = np.fromfile(self.work_path("final.bin"))
        dataset = xr.Dataset({"temperature": (("Time", "nCells"), [self.temperature])})
        self.netcdf.write(dataset, self.work_path("output.nc"))

    def check_properties(self):
        options = self.config["diffusion"]
        rate = options.getfloat("diffusivity") * (2 * np.pi / options.getint("cells")) ** 2
        error = abs(self.temperature.max() - np.exp(-rate * options.getint("steps")))
        self.logger.info("The amplitude is within %.1e of theory", error)
        return True, error < options.getfloat("tolerance")
