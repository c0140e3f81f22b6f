"""Layered config options, as Polaris users know them."""

from watchbill.config.layered import Config

PolarisConfigParser = Config

__all__ = ["Config", "PolarisConfigParser"]
