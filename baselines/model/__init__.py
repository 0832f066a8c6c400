"""The model around a detector: presets, training, persistence and migrations."""
