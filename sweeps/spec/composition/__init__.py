"""This package makes one self-contained spec from a file, the specs that it `extends` and the values of `--set`."""
