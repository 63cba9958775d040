"""This package models nodes whose values are images."""
