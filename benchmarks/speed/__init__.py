"""These benchmarks time single methods beside other libraries."""
