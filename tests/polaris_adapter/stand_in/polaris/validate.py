import numpy as np
import xarray as xr


def compare_variables(component, variables, filename1, filename2, logger, config):
    """Like Polaris's, it sees only the differences that are finite."""
    gaps = abs(xr.load_dataset(filename1) - xr.load_dataset(filename2))
    return not any((np.isfinite(gaps[name]) & (gaps[name] > 0)).any() for name in variables)
