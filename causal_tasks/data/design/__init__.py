"""This package describes how rows came about: in time, in groups, under experiments, or with gaps."""
