"""Builds the leaderboard from the evaluated submissions."""
