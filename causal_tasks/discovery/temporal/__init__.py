"""Discovery in time series: lagged edges, and their summary graph."""
