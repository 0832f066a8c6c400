"""A competition: its configuration, event log, submissions, evaluation and leaderboard."""
