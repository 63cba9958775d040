"""This package runs a program in any language as a method: a table goes in, and a graph file comes out."""
