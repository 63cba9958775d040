"""This package calls the third-party libraries that some methods rest on."""
