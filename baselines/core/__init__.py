"""The detector interface, its settings, and the decoding and serialization of its results."""
