"""A competition in a GitHub repository: the API client, commit notes, and events derived from git."""
