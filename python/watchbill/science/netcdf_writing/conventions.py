"""Encoding a dataset as MPAS reads it: unlimited `Time`, characters and 32-bit integers."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray

from watchbill.base.errors import Refusal

_TIME = "Time"
_CHARACTERS = "StrLen"
_LENGTH = 64
_FILLS = ("_FillValue", "missing_value")
_FLOAT_FILL = 9.969209968386869e36  # the NetCDF library's own
_HOLD_64_BITS = ("NETCDF4", "NETCDF3_64BIT_DATA")


def for_mpas(
    data: xarray.Dataset | xarray.DataArray, options: dict[str, Any]
) -> tuple[xarray.Dataset, dict[str, Any]]:
    """A shallow copy with its encodings, and the options for its `to_netcdf`."""
    dataset = _as_dataset(data).copy()
    dataset.attrs = _narrowed(dataset.attrs)
    given = {name: dict(each) for name, each in (options.get("encoding") or {}).items()}
    length = dataset.sizes.get(_CHARACTERS, _LENGTH)
    texts = {}
    for name, variable in dataset.variables.items():
        encoding = given.get(name, variable.encoding)
        # The type that a variable had in the file that it came from is not the caller's choice.
        chosen = None if "original_shape" in encoding else encoding.get("dtype")
        if _is_text(variable):
            if _leaves_text_to_us(encoding, chosen):
                texts[name] = _as_characters(variable, encoding, length)
            elif "char_dim_name" in encoding:
                encoding.setdefault("dtype", "S1")
            continue
        if chosen is None and is_wide(variable, encoding):
            _narrow(name, variable, encoding, options["format"])
        if not is_wide(variable, encoding):
            variable.attrs = _narrowed(variable.attrs)
        _choose_fill(variable, encoding)
    dataset.update(texts)
    unlimited = options.get("unlimited_dims")
    if unlimited is None:
        unlimited = _unlimited(dataset, options["format"] or "NETCDF4")
    dataset.encoding.pop("unlimited_dims", None)
    return dataset, {**options, "encoding": given, "unlimited_dims": _listed(unlimited)}


def is_wide(variable: xarray.Variable, encoding: Mapping[str, Any]) -> bool:
    """Whether it is to be stored as integers that a 32-bit one might not hold."""
    dtype = np.dtype(encoding.get("dtype", variable.dtype))
    is_integer = variable.dtype.kind in "iuf" and dtype.kind in "iu"
    return is_integer and not np.can_cast(dtype, np.int32)


def _as_dataset(data: xarray.Dataset | xarray.DataArray) -> xarray.Dataset:
    """An array gets the names by which `xarray.open_dataarray` knows it."""
    if isinstance(data, xarray.Dataset):
        return data
    if data.name is not None and data.name not in (*data.coords, *data.dims):
        return data.to_dataset()
    dataset = data.to_dataset(name="__xarray_dataarray_variable__")
    return (
        dataset if data.name is None else dataset.assign_attrs(__xarray_dataarray_name__=data.name)
    )


def _listed(names: Any) -> list[Hashable]:
    return [names] if isinstance(names, str) else list(names or ())


def _unlimited(dataset: xarray.Dataset, format: str) -> list[Hashable]:
    names = [
        name for name in _listed(dataset.encoding.get("unlimited_dims")) if name in dataset.dims
    ]
    if _TIME not in dataset.dims:
        return names
    others = [name for name in names if name != _TIME]
    if format == "NETCDF4":
        return [_TIME, *others]
    # The other formats have one such dimension, which comes first. An empty one always is it.
    is_taken = others or any(not size for name, size in dataset.sizes.items() if name != _TIME)
    is_first = all(_TIME not in variable.dims[1:] for variable in dataset.variables.values())
    return [_TIME] if is_first and not is_taken else others


def _is_text(variable: xarray.Variable) -> bool:
    if variable.dtype.kind != "O":
        return variable.dtype.kind in "SUT"
    present = variable.values[variable.notnull().values]
    return present.size > 0 and all(isinstance(each, str | bytes) for each in present)


def _leaves_text_to_us(encoding: Mapping[str, Any], chosen: Any) -> bool:
    """What xarray notes as it reads, such as "string19" or the type U19, is nobody's choice."""
    dimension = encoding.get("char_dim_name", _CHARACTERS)
    is_ours = re.fullmatch(rf"{_CHARACTERS}\d*|string\d+", dimension) is not None
    dtype = np.dtype("S1" if chosen is None else chosen)
    return is_ours and (dtype == "S1" or (dtype.kind == "U" and dtype.itemsize > 0))


def _as_characters(
    variable: xarray.Variable, encoding: dict[str, Any], length: int
) -> xarray.Variable:
    """Longer strings get a dimension of their own, so that `xtime` keeps the usual one."""
    dims, values, attrs = variable.dims, variable.values, dict(variable.attrs)
    if values.dtype == "S1" and dims[-1:] == (_CHARACTERS,):
        dims, values = dims[:-1], np.ascontiguousarray(values).view(f"S{length}")[..., 0]
    if values.dtype.kind != "S":
        items = values.ravel().tolist()
        codec = encoding.pop("_Encoding", "utf-8")
        if values.dtype.kind != "O" or any(isinstance(each, str) for each in items):
            attrs["_Encoding"] = codec
        items = [each.encode(codec) if isinstance(each, str) else each for each in items]
        items = [each if isinstance(each, bytes) else b"" for each in items]
        values = np.array(items, "S").reshape(values.shape)
    longest = int(np.char.str_len(values).max(initial=0))
    width = length if longest <= length else -(-longest // _LENGTH) * _LENGTH
    if encoding.pop("original_shape", None) is not None:
        encoding.pop("chunksizes", None)
    encoding["dtype"] = "S1"
    encoding["char_dim_name"] = _CHARACTERS if width == length else f"{_CHARACTERS}{width}"
    return xarray.Variable(dims, values.astype(f"S{width}"), attrs, encoding)


def _fits(values: Any) -> bool:
    """NaN fits, since a fill value stands for it."""
    limits = np.iinfo(np.int32)
    return not (np.any(values < limits.min) or np.any(values > limits.max))


def _narrow(
    name: Hashable, variable: xarray.Variable, encoding: dict[str, Any], format: str | None
) -> None:
    if {"scale_factor", "add_offset"} & encoding.keys():
        return
    if not _fits(variable.values):
        if format and format not in _HOLD_64_BITS:
            raise Refusal(
                f"'{name}' has integers beyond 32 bits, which the format {format} cannot hold",
                f"set [io] format to {' or '.join(_HOLD_64_BITS)}",
            )
        return
    fills = [each.get(key) for each in (encoding, variable.attrs) for key in _FILLS]
    if all(fill is None or _fits(np.asarray(fill)) for fill in fills):
        encoding["dtype"] = "int32"


def _narrowed(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """A Python integer would be stored in 64 bits, and MPAS checks the type of an attribute."""
    narrowed = dict(attrs)
    for name, value in attrs.items():
        values = np.asarray(value)
        if values.dtype.kind in "iu" and not np.can_cast(values.dtype, np.int32) and _fits(values):
            narrowed[name] = values.astype(np.int32)[()]
    return narrowed


def _choose_fill(variable: xarray.Variable, encoding: dict[str, Any]) -> None:
    """As in MPAS-Tools, only floats with gaps get a fill value, and it is a number."""
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    is_chosen = any(key in encoding or key in variable.attrs for key in _FILLS)
    if variable.dtype.kind == stored.kind == "f" and stored.itemsize >= 4 and not is_chosen:
        has_gaps = np.isnan(variable.values).any()
        encoding["_FillValue"] = stored.type(_FLOAT_FILL) if has_gaps else None
