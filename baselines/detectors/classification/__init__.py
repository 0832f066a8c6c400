"""Detectors for subtasks A and B."""
