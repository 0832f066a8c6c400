"""Runtime support that needs no torch: the feature cache, prefetching, distributed processes and user modules."""
