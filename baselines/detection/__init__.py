"""Verdicts for documents and their passages: `baselines detect` and `baselines.detect`."""
