"""Export to Codabench: the bundle, and the scoring program that runs there."""
