"""This package controls how computations run: compilation, clocks, threads, processes, global seeds and progress."""
