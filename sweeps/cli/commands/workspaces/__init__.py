"""These commands move results between workspaces and people, or take them out."""
