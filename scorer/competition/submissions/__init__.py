"""Submissions: parsing uploads, and storing them as run directories."""
