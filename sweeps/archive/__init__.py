"""This package exports a sweep as one archive, verifies an archive's results, and rebuilds its report."""
