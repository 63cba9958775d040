"""Reading and writing files as people save them. Knows nothing of graphs or data sets."""
