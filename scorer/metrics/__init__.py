"""Metric classes, their registry, confidence intervals and significance tests."""
