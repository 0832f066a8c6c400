"""Scores stored submissions, and applies the rules on teams, deadlines, limits and finals."""
