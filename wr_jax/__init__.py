"""Reconstruct the wind over a roof from a handful of anemometers."""
