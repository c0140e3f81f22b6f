"""Helpers for the files that climate models use: NetCDF, namelists and plots."""
