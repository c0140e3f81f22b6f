"""Layered config options, as Polaris users know them."""

import os

from watchbill.config.layered import Config

PolarisConfigParser = Config

DEFAULTS = os.path.join(os.path.dirname(__file__), "default.cfg")

__all__ = ["DEFAULTS", "Config", "PolarisConfigParser"]
