"""Finds label leaks in the files that a competition publishes or commits, and keeps such files out of git."""
