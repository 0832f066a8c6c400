"""The training loop on accelerate, with its sampler, gradient accumulation, checkpoints and trackers."""
