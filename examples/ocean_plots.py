"""The pictures of ocean_analysis.py. They use `Figure` and `wb.plot_style`, never pyplot, so any
number can be drawn at once."""

import numpy as np
import xarray as xr
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from ocean_data import MLD, SSH

import watchbill as wb

STYLE = {
    "savefig.dpi": 120,
    "figure.constrained_layout.use": True,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
}
# A title, a colour map, a scale and its ticks. All seasons share them.
LOOKS = {
    SSH: ("Sea surface height", "RdYlBu_r", Normalize, [-1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2]),
    MLD: ("Mixed layer depth", "YlGnBu", LogNorm, [10, 20, 50, 100, 200, 500]),
}


def project(lon, lat):
    """The Kavrayskiy VII projection, from radians."""
    return np.stack([1.5 * lon * np.sqrt(1 / 3 - (lat / np.pi) ** 2), lat], axis=-1)


def outline_cells(restart):
    """Each cell's area and its corners on the map. A cell at the edge appears twice."""
    last = restart.nEdgesOnCell.values[:, None] - 1
    corner = np.minimum(np.arange(restart.sizes["maxEdges"]), last)
    vertices = np.take_along_axis(restart.verticesOnCell.values, corner, axis=1) - 1
    centre = restart.lonCell.values[:, None] % (2 * np.pi) - np.pi  # the Pacific in the middle
    lon = centre + (restart.lonVertex.values[vertices] - centre) % (2 * np.pi) - np.pi
    edge = np.flatnonzero(np.abs(lon).max(axis=1) > np.pi)
    cell = np.concatenate([np.arange(len(lon)), edge]).astype("i4")
    lon = np.concatenate([lon, lon[edge] - 2 * np.pi * np.sign(centre[edge])])
    corners = project(lon, restart.latVertex.values[vertices[cell]])
    return xr.Dataset(
        {
            "areaCell": restart.areaCell,
            "cell": ("nOutlines", cell),
            "corners": (("nOutlines", "maxEdges", "xy"), corners),
        }
    )


def plot_map(mesh, field, season, path):
    title, colours, scale, ticks = LOOKS[field.name]
    with wb.plot_style(STYLE):
        figure = Figure(figsize=(9, 5.8))
        axes = figure.add_subplot(title=f"{title}, {season}", aspect="equal")
        lat = np.linspace(-np.pi / 2, np.pi / 2, 91)
        rim = np.concatenate([project(np.pi, lat), project(-np.pi, -lat)])
        globe = axes.add_patch(Polygon(rim, facecolor="0.78", zorder=0))
        cells = PolyCollection(
            mesh.corners.values,
            array=field.values[mesh.cell.values],
            cmap=colours,
            norm=scale(ticks[0], ticks[-1]),
            antialiased=False,
            linewidth=0,
        )
        axes.add_collection(cells, autolim=False).set_clip_path(globe)
        axes.plot(*rim.T, color="0.3", linewidth=1)
        axes.margins(0.01)
        axes.set_axis_off()
        bar = figure.colorbar(
            cells, location="bottom", shrink=0.6, aspect=35, extend="both", label=field.units
        )
        bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
        figure.savefig(path)


def plot_series(series, path):
    with wb.plot_style(STYLE):
        figure = Figure(figsize=(9, 3.6))
        axes = figure.add_subplot(xlabel="month", ylabel=series.units)
        axes.set_title(f"{LOOKS[series.name][0]}, global mean")
        axes.plot(np.arange(1, series.size + 1), series.values, marker="o", markersize=4)
        axes.locator_params(axis="x", integer=True, steps=[1, 3, 6, 10])
        axes.grid(axis="y")
        figure.savefig(path)
