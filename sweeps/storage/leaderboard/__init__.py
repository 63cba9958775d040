"""This package holds the published results of the preset `leaderboard`, and joins a sweep's results to them."""
