"""Detectors that train, combine and save other presets."""
