"""This package handles rows with gaps: it infers their missing cells, and scores the cells that they have."""
