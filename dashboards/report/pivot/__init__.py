"""This package builds tables whose rows and columns the user chooses."""
