"""This package decides where work runs. It defines tasks, the executors that run them, and the actors they call."""
