"""The version, where every layer and the build can read it."""

__version__ = "0.3.0"
