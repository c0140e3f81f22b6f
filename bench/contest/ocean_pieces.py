"""The ocean example's pieces, with durations as skewed as a real analysis has them.

Half are global means, which take hundredths of a second. Most of the rest are maps on a coarse
mesh. A few are seasonal maps on a fine mesh, which take seconds, and come first.
"""

from pathlib import Path

import matplotlib.backends.backend_agg  # noqa: F401 (or each fork would import them)
import netCDF4  # noqa: F401
import ocean_analysis as example
from ocean_data import MONTHLY, SSH, make_mesh, make_month, month_of
from ocean_plots import outline_cells

from watchbill.science.netcdf import NetCDF

NETCDF = NetCDF()


def make_data(directory: Path, cells: int, months: int) -> None:
    directory.mkdir(parents=True)
    NETCDF.write(restart := make_mesh(cells), directory / "restart.nc")
    NETCDF.write(outline_cells(restart), directory / "mesh.nc")
    for index in range(months):
        name = MONTHLY.format(f"{index // 12 + 1:04}-{index % 12 + 1:02}")
        make_month(NETCDF, directory / "restart.nc", index, directory / name)


def mean(file, path):
    NETCDF.write(example.global_mean(NETCDF, file.with_name("mesh.nc"), file)[0], path)


def season(files, path):
    example.seasonal_mean(NETCDF, files, climatology := path.with_suffix(".nc"))
    example.seasonal_map(NETCDF, files[0].with_name("mesh.nc"), climatology, SSH, path)


def pieces(data: Path, out: Path) -> list[tuple]:
    """Each is a function, its input and its output."""
    out.mkdir(exist_ok=True)
    fine, coarse = (sorted(data.glob(f"{mesh}/mpaso.*.nc")) for mesh in ("fine", "coarse"))
    found = []
    for name, months in example.SEASONS.items():
        if files := [file for file in fine if month_of(file) in months]:
            found.append((season, files, out / f"{name}.png"))
    for index, file in enumerate(coarse):
        found += [(season, [file], out / f"map{index}.png"), (mean, file, out / f"mean{index}.nc")]
    return found
