"""These commands list, download, make and convert tables, graphs and other files."""
