"""Byte sources, file formats, column mapping, tables and atomic writes."""
