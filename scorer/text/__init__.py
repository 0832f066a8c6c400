"""Text normalization, text hashes, and near-duplicate indexes."""
