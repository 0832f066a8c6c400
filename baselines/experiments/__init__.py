"""The generalization and robustness experiments of M4, M4GT-Bench and RAID."""
