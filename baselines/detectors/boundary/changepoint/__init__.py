"""The recommended boundary detector. A cut is a candidate boundary: the index of a word."""
