"""This package holds the methods that direct edges from the functional form: LiNGAM and additive noise models."""
