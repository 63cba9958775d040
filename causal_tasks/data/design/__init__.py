"""How rows came about: in time, in groups, under experiments, or with gaps."""
