"""Loading, normalization, chunking, splits and augmentation of texts."""
