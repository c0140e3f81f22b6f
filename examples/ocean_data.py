"""MPAS-Ocean's files, for ocean_analysis.py: finding real ones, and making some up."""

from functools import partial
from pathlib import Path

# xarray would import these three in each worker. What is imported here is imported once a node.
import dask.array  # noqa: F401
import distributed  # noqa: F401
import netCDF4  # noqa: F401
import numpy as np
import xarray as xr

import watchbill as wb

SSH, MLD = VARIABLES = ["timeMonthly_avg_ssh", "timeMonthly_avg_tThreshMLD"]
MONTHLY = "mpaso.hist.am.timeSeriesStatsMonthly.{}-01.nc"
DAYS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]  # the model has no leap years
EARTH_RADIUS = 6371229.0

# Ellipses, in degrees: longitude, latitude, half the width, half the height, and lean
LAND = [
    (-102, 49, 27, 21, -0.3),
    (-148, 66, 22, 7, 0),
    (-99, 21, 7, 14, -1.2),
    (-42, 73, 17, 11, 0.3),
    (-59, -9, 20, 18, -0.3),
    (-65, -32, 9, 22, 0.3),
    (13, 17, 30, 16, 0),
    (25, -8, 15, 26, -0.1),
    (85, 55, 78, 19, 0.8),
    (85, 33, 44, 14, 0),
    (78, 20, 7, 12, 0),
    (134, -25, 20, 11, 0),
    (0, -90, 900, 20, 0),
]


def month_of(file):
    return int(Path(file).stem.split("-")[-2])


def days_in(files):
    return xr.DataArray([DAYS[month_of(file) - 1] for file in files], dims="Time")


def find_model_output(input_dir):
    """A restart file, which holds the mesh, and the monthly files in order."""
    directory = Path(input_dir).expanduser().resolve()
    restarts = sorted(directory.glob("*mpaso.rst.*.nc"))
    files = sorted(directory.glob("*" + MONTHLY.format("????-??")))
    whole_years = list(range(1, 13)) * max(len(files) // 12, 1)
    if not restarts or [month_of(file) for file in files] != whole_years:
        raise wb.Refusal(
            f"{directory} has {len(restarts)} restart files and {len(files)} monthly files",
            "set [analysis] input_dir to a directory with an mpaso.rst.*.nc and whole years of "
            + MONTHLY.format("YYYY-MM"),
        )
    return restarts[0], files


def make_mesh(cells):
    """Rows of hexagons, with those on land left out."""
    rows = round((cells / 1.75) ** 0.5)
    columns = cells // rows
    row, column = np.divmod(np.arange(rows * columns), columns)
    width, height = 360 / columns, 180 / rows
    lon, lat = (column + row % 2 / 2) * width, (row + 0.5) * height - 90
    ocean = np.ones(lon.size, bool)
    coast = 1 + 0.2 * np.sin(lon / 5 + lat / 7) * np.cos(lat / 4 - lon / 9)
    for east, north, across, up, lean in LAND:
        offset = (lon - east - lean * (lat - north) + 180) % 360 - 180
        ocean &= (offset / across) ** 2 + ((lat - north) / up) ** 2 > coast
    lon, lat = lon[ocean], lat[ocean]
    corner_lon = lon[:, None] + width * np.array([0, 1, 1, 0, -1, -1]) / 2
    corner_lat = lat[:, None] + height * np.array([-2, -1, 1, 2, 1, -1]) / 3
    area = EARTH_RADIUS**2 * np.radians(width) * np.radians(height) * np.cos(np.radians(lat))
    corners = np.arange(1, 6 * lon.size + 1, dtype="i4").reshape(-1, 6)
    return xr.Dataset(
        {
            "areaCell": ("nCells", area, {"units": "m^2"}),
            "lonCell": ("nCells", np.radians(lon)),
            "latCell": ("nCells", np.radians(lat)),
            "lonVertex": ("nVertices", np.radians(corner_lon.ravel() % 360)),
            "latVertex": ("nVertices", np.radians(corner_lat.ravel().clip(-90, 90))),
            "nEdgesOnCell": ("nCells", np.full(lon.size, 6, "i4")),
            "verticesOnCell": (("nCells", "maxEdges"), corners),
        }
    )


def make_month(netcdf, restart, index, path):
    """Gyres, eddies, and a mixed layer that is deepest in each hemisphere's winter."""
    mesh = netcdf.read(restart, ["lonCell", "latCell"])
    lon, lat = mesh.lonCell.values, mesh.latCell.values
    winter = np.cos(2 * np.pi * (index - 1) / 12) * np.tanh(4 * lat)
    waves = np.random.default_rng(0).integers(-14, 15, (24, 3))
    eddies = sum(np.sin(k * lon + 1.5 * m * lat + k * m + w * index / 60) for k, m, w in waves) / 5
    ssh = 1.1 * np.cos(2.2 * (lat - 0.1)) + 0.4 * np.sin(2 * lat) ** 2 * np.sin(2 * lon + 2)
    ssh += 0.14 * eddies - 0.06 * winter + 0.0005 * index
    mld = (35 + 170 * np.sin(1.6 * lat) ** 4 * (1.1 + winter)) * np.exp(0.25 * eddies)
    cells = ("Time", "nCells")
    month = {
        SSH: (cells, [ssh], {"units": "m", "long_name": "sea surface height"}),
        MLD: (cells, [mld], {"units": "m", "long_name": "mixed layer depth"}),
    }
    netcdf.write(xr.Dataset(month), path, unlimited_dims=["Time"])


class MadeUpData(wb.Step):
    def __init__(self, component, years):
        super().__init__(component, "made_up_data", workers=12, min_workers=1)
        dates = [f"{year + 1:04}-{month + 1:02}" for year in range(years) for month in range(12)]
        self.files = ["mpaso.rst.0001-01-01_00000.nc", *map(MONTHLY.format, dates)]
        for file in self.files:
            self.add_output_file(file)

    def run_with_pool(self, pool):
        restart, *months = map(self.work_path, self.files)
        self.netcdf.write(make_mesh(self.config.getint("analysis", "cells")), restart)
        list(pool.map(partial(make_month, self.netcdf, restart), range(len(months)), months))
