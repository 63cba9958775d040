"""This package adds control columns with a known truth to a table, and scores a method on them."""
