"""Tools that build and inspect labelled corpora."""
