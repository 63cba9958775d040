"""This package holds the workspace and its ledger, and reads results back from them."""
