"""Runs a work directory that Polaris set up, unchanged. No other package imports Polaris."""

from watchbill.adapters.polaris.pickles import recognises
from watchbill.adapters.polaris.plan import PolarisPlanner

__all__ = ["PolarisPlanner", "recognises"]
