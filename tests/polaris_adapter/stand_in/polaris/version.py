__version__ = "1.1.0-alpha.2"
