"""Reading and writing NetCDF files without process-wide settings."""

from __future__ import annotations

import dataclasses
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from watchbill.base.errors import Refusal
from watchbill.base.replacing import replacing

if TYPE_CHECKING:
    import xarray

_CLASSIC = ("NETCDF3_CLASSIC", "NETCDF3_64BIT")
_FORMATS = {
    "netcdf4": (
        *_CLASSIC,
        "NETCDF3_64BIT_OFFSET",
        "NETCDF3_64BIT_DATA",
        "NETCDF4",
        "NETCDF4_CLASSIC",
    ),
    "h5netcdf": ("NETCDF4", "NETCDF4_CLASSIC"),
    "scipy": _CLASSIC,
}

# The NetCDF library is not thread-safe, and xarray's own lock leaves out its calls for metadata.
_library = threading.RLock()
os.register_at_fork(
    before=_library.acquire, after_in_parent=_library.release, after_in_child=_library.release
)


@dataclasses.dataclass(frozen=True)
class NetCDF:
    """Reads and writes NetCDF files. Pieces can be given one, and threads can share one."""

    format: str = "NETCDF4"
    engine: str = "netcdf4"

    def __post_init__(self) -> None:
        if self.engine not in _FORMATS:
            raise Refusal(
                f"{self.engine!r} is not a NetCDF engine",
                f"set [io] engine to one of {', '.join(_FORMATS)}",
            )
        if self.format not in _FORMATS[self.engine]:
            raise Refusal(
                f"the {self.engine} engine cannot write the format {self.format!r}",
                f"set [io] format to one of {', '.join(_FORMATS[self.engine])}",
            )

    def write(
        self,
        dataset: xarray.Dataset | xarray.DataArray,
        path: str | os.PathLike[str],
        **options: Any,
    ) -> None:
        """Write the file, replacing any old one in one move. Options go to xarray's `to_netcdf`.

        The file follows MPAS's conventions, except where the caller's encoding says otherwise.
        A lazy dataset is computed first, so that no other process ever holds the file open.
        """
        if options.get("mode", "w") != "w" or not options.get("compute", True):
            raise Refusal(
                f"{path} cannot be replaced in one move with mode= or compute=",
                "merge what the file is to hold into one dataset, and write that",
            )
        path = Path(path)
        if not path.parent.is_dir():  # which the library would report as "Permission denied"
            raise FileNotFoundError(f"cannot write {path}: there is no directory {path.parent}")
        if dataset.__dask_graph__() is not None:
            dataset = dataset.compute()  # outside the lock: its tasks may call `read`
        options = {"format": self.format, "engine": self.engine, **options}
        from watchbill.science.netcdf_writing import classic, conventions

        with replacing(path) as partial, _library:
            dataset, options = conventions.for_mpas(dataset, options)
            if classic.is_needed(options):
                classic.write(dataset, partial, options)
            else:
                dataset.to_netcdf(partial, **options)

    def read(
        self, path: str | os.PathLike[str], variables: list[str] | None = None, **options: Any
    ) -> xarray.Dataset:
        """Load the file, or some variables, and close it. Options go to `open_dataset`."""
        import xarray

        options = {"engine": self.engine, **options}
        with _library, xarray.open_dataset(path, **options) as dataset:
            return (dataset if variables is None else dataset[variables]).load()
