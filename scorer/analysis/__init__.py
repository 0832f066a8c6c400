"""The computations of `scorer table` and `scorer report`. `scorer.display` formats their results."""
