"""Searches for the one equivalence class with the best score: GES, BOSS and FLOP."""
