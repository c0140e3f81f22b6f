"""Writing the NetCDF-3 formats at a cost that does not grow with the number of variables.

Such a file is a header and then the data, and the library moves all of the data whenever the
header outgrows its room or a record gains a variable. xarray defines and writes one variable after
another. So xarray writes a NetCDF-4 file, and that is copied with all of its definitions first.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import xarray

from watchbill.science.netcdf_writing.conventions import is_wide

# NetCDF-3 has no use for these, and they would slow the NetCDF-4 file down.
_STORAGE = ("zlib", "szip", "zstd", "bzip2", "blosc", "compression", "fletcher32", "chunksizes")
_ROOM = "room_for_the_header"
_SMALL = 2**26  # bytes


def is_needed(options: dict[str, Any]) -> bool:
    is_classic = str(options["format"]).startswith("NETCDF3")
    return is_classic and options["engine"] == "netcdf4" and not options.get("group")


def write(dataset: xarray.Dataset, path: str, options: dict[str, Any]) -> None:
    """Changes the encodings of the dataset and of the options."""
    import netCDF4

    format = options["format"]
    if unknown := [name for name in options["unlimited_dims"] if name not in dataset.dims]:
        raise ValueError(f"unlimited_dims has {unknown[0]!r}, which is no dimension of the dataset")
    staged_format = "NETCDF4_CLASSIC"
    for name, variable in dataset.variables.items():
        encoding = options["encoding"].get(name, variable.encoding)
        for key in _STORAGE:
            encoding.pop(key, None)
        if format == "NETCDF3_64BIT_DATA" and is_wide(variable, encoding):
            staged_format = "NETCDF4"
    with tempfile.TemporaryDirectory(".partial", ".", os.path.dirname(path) or ".") as directory:
        staged = os.path.join(directory, "staged.nc")
        dataset.to_netcdf(staged, **{**options, "format": staged_format, "unlimited_dims": []})
        with netCDF4.Dataset(staged) as source:
            # The header is written anew for each definition, which is most of a small file's cost.
            memory = 1 if os.path.getsize(staged) < _SMALL else None
            target = netCDF4.Dataset(path, "w", format=format, memory=memory)
            try:
                _copy(source, target, options["unlimited_dims"])
            finally:
                contents = target.close()
    if memory:
        Path(path).write_bytes(contents)


def _copy(source: Any, target: Any, unlimited: Collection[str]) -> None:
    target.set_fill_off()
    for name, dimension in sorted(source.dimensions.items(), key=lambda d: d[0] not in unlimited):
        target.createDimension(name, None if name in unlimited else len(dimension))
    # Once there is a variable, the library never gives back room that the header has had.
    if source.variables:
        target.setncattr(_ROOM, " " * _header_size(source))
    for name, variable in source.variables.items():
        attributes = _attributes(variable)
        fill = attributes.pop("_FillValue", None)
        copy = target.createVariable(name, variable.dtype, variable.dimensions, fill_value=fill)
        if len(target.variables) == 1:
            target.delncattr(_ROOM)
        if attributes:
            copy.setncatts(attributes)
    target.setncatts(_attributes(source))
    for file in (source, target):
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
    for name, variable in source.variables.items():
        if variable.size:
            target.variables[name][...] = variable[...]


def _attributes(owner: Any) -> dict[str, Any]:
    return {name: owner.getncattr(name) for name in owner.ncattrs()}


def _header_size(source: Any) -> int:
    """An upper bound on the bytes that the variables and attributes take in the header."""
    size = 0
    for name, owner in (("", source), *source.variables.items()):
        size += 64 + len(name.encode()) + 8 * len(owner.dimensions)
        for key, value in _attributes(owner).items():
            length = len(value.encode()) if isinstance(value, str) else getattr(value, "nbytes", 8)
            size += 32 + len(key.encode()) + length
    return size
