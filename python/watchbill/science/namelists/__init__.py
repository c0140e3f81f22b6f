"""Fortran namelists: defaults from files, overridden by Python values."""
