"""This package holds the searches for the one equivalence class with the best score: GES, GIES, BOSS and FLOP."""
