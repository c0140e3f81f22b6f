"""Runs a work directory that Polaris set up, unchanged. No other package imports Polaris."""

from watchbill.adapters.polaris.pickles import recognises
from watchbill.adapters.polaris.plan import load_plan

__all__ = ["load_plan", "recognises"]
