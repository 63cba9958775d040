"""This package holds the regression models behind the marginal likelihood scores."""
