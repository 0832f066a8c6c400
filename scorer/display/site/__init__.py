"""A competition's site: one page that works offline, and that `scorer serve` also serves."""
