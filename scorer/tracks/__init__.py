"""Official and custom track definitions, and how a command's track is resolved."""
