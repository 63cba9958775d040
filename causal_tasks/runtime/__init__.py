"""This package controls how computations run: compilation, threads, processes, global seeds and progress."""
