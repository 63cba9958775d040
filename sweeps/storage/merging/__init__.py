"""This package joins workspaces by their content keys. It only ever reads the workspaces that it takes from."""
