"""Schema checks, id alignment, input loading and overwrite protection."""
