"""The detector kinds, and their base classes."""
