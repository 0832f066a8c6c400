"""Turns labelled files into encrypted gold, and into files for participants that reveal no gold label."""
