"""The work behind the commands `predict`, `run`, `ensemble` and `export`, and behind the official scripts."""
