"""From the rows and an adjustment set to an effect and its standard error."""
