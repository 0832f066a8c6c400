"""`scorer serve` and its client. The competition package decides every rule; this package handles HTTP."""
