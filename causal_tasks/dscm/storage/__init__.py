"""This package stores trained families and whole models."""
