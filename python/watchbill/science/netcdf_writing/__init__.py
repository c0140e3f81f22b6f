"""What `NetCDF.write` does beyond the `to_netcdf` of xarray."""
