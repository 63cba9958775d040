"""These commands read, present and check the results that a workspace holds."""
