"""This package has a module for each graph file format. Each parses a `ReferenceGraph`, and most write one too."""
