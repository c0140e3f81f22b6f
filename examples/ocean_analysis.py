"""Monthly ocean model output, analysed in the manner of MPAS-Analysis.

    watchbill run examples/ocean_analysis.py -w work [-f my.cfg]

Each step says which files it reads and writes, and watchbill works out the order. A step with
`run_with_pool` spreads its pieces over every node. The options are in ocean_analysis.cfg.
"""

import json
from functools import partial
from pathlib import Path

import xarray as xr
from ocean_data import VARIABLES, MadeUpData, days_in, find_model_output, month_of
from ocean_plots import outline_cells, plot_map, plot_series

import watchbill as wb

SEASONS = {"JFM": [1, 2, 3], "AMJ": [4, 5, 6], "JAS": [7, 8, 9], "OND": [10, 11, 12]}
SEASONS["ANN"] = list(range(1, 13))


# Pieces are plain functions. These also say which node they ran on.


def global_mean(netcdf, mesh, file):
    area = netcdf.read(mesh, ["areaCell"]).areaCell
    means = netcdf.read(file, VARIABLES).weighted(area).mean("nCells", keep_attrs=True)
    return means, wb.here().node


def seasonal_mean(netcdf, files, path):
    months = xr.concat([netcdf.read(file, VARIABLES) for file in files], "Time")
    netcdf.write(months.weighted(days_in(files)).mean("Time", keep_attrs=True), path)
    return wb.here().node


def seasonal_map(netcdf, mesh, climatology, variable, path):
    field = netcdf.read(climatology, [variable])[variable]
    plot_map(netcdf.read(mesh), field, climatology.stem, path)
    return wb.here().node


class Mesh(wb.Step):
    def __init__(self, component, restart):
        super().__init__(component, "mesh")
        self.add_input_file("restart.nc", target=restart)
        self.add_output_file("mesh.nc")

    def run(self):
        mesh = outline_cells(self.netcdf.read(self.work_path("restart.nc")))
        self.netcdf.write(mesh, self.work_path("mesh.nc"))
        self.logger.info("The mesh has %d cells", mesh.sizes["nCells"])


class TimeSeries(wb.Step):
    def __init__(self, component, files):
        super().__init__(component, "time_series", workers=16, min_workers=1)
        self.files = [file.name for file in files]
        for file in files:
            self.add_input_file(target=file)
        self.add_input_file(target="../mesh/mesh.nc")
        self.add_output_file("time_series.nc", validate_vars=VARIABLES)

    def run_with_pool(self, pool):
        piece = partial(global_mean, self.netcdf, self.work_path("mesh.nc"))
        means, self.nodes = zip(*pool.map(piece, map(self.work_path, self.files)), strict=True)
        series = xr.concat(means, "Time").assign(days=days_in(self.files))
        self.netcdf.write(series, self.work_path("time_series.nc"))


class Climatology(wb.Step):
    def __init__(self, component, files):
        super().__init__(component, "climatology", workers=len(SEASONS), min_workers=1)
        self.files = [file.name for file in files]
        for file in files:
            self.add_input_file(target=file)
        for season in SEASONS:
            self.add_output_file(f"{season}.nc", validate_vars=VARIABLES)

    def run_with_pool(self, pool):
        pieces = []
        for season, months in SEASONS.items():
            files = [self.work_path(file) for file in self.files if month_of(file) in months]
            path = self.work_path(f"{season}.nc")
            pieces.append(pool.submit(seasonal_mean, self.netcdf, files, path))
        self.nodes = [piece.result() for piece in pieces]


class Maps(wb.Step):
    def __init__(self, component):
        super().__init__(component, "maps", workers=len(SEASONS) * len(VARIABLES), min_workers=1)
        self.add_input_file(target="../mesh/mesh.nc")
        for season in SEASONS:
            self.add_input_file(target=f"../climatology/{season}.nc")
            for variable in VARIABLES:
                self.add_output_file(f"{variable}_{season}.png")

    def run_with_pool(self, pool):
        path = self.work_path
        draw = partial(seasonal_map, self.netcdf, path("mesh.nc"))
        pieces = [
            pool.submit(draw, path(f"{season}.nc"), variable, path(f"{variable}_{season}.png"))
            for season in SEASONS
            for variable in VARIABLES
        ]
        self.nodes = [piece.result() for piece in pieces]


class SeriesPlot(wb.Step):
    def __init__(self, component, variable):
        super().__init__(component, f"plot_{variable}")
        self.variable = variable
        self.add_input_file(target="../time_series/time_series.nc")
        self.add_output_file(f"{variable}.png")

    def run(self):
        series = self.netcdf.read(self.work_path("time_series.nc"))
        plot_series(series[self.variable], self.work_path(f"{self.variable}.png"))


class Summary(wb.Step):
    def __init__(self, component, pool_steps):
        super().__init__(component, "summary")
        for step in pool_steps:
            self.add_dependency(step)  # to see its attributes as they are after it has run
        self.add_input_file(target="../time_series/time_series.nc")
        self.add_output_file("summary.json")

    def run(self):
        series = self.netcdf.read(self.work_path("time_series.nc"))
        means = series.weighted(series.days).mean("Time")
        summary = {
            "annual_mean": {variable: float(means[variable]) for variable in VARIABLES},
            "nodes": sorted({node for step in self.dependencies.values() for node in step.nodes}),
        }
        self.work_path("summary.json").write_text(json.dumps(summary, indent=2) + "\n")


class Analysis(wb.Task):
    def configure(self):  # called at set-up, once the user's options are known
        ocean = self.component
        if input_dir := self.config.get("analysis", "input_dir"):
            restart, files = find_model_output(input_dir)
        else:
            self.add_step(data := MadeUpData(ocean, self.config.getint("analysis", "years")))
            restart, *files = (Path("..", data.name, name) for name in data.files)
        pool_steps = [TimeSeries(ocean, files), Climatology(ocean, files), Maps(ocean)]
        plots = [SeriesPlot(ocean, variable) for variable in VARIABLES]
        for step in [Mesh(ocean, restart), *pool_steps, *plots, Summary(ocean, pool_steps)]:
            self.add_step(step)


ocean = wb.Component("ocean")
analysis = Analysis(ocean, "analysis")
analysis.config.add_from_file(Path(__file__).with_suffix(".cfg"))
ocean.add_task(analysis)
