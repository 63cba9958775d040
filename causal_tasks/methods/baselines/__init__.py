"""This package holds the controls and the simple baselines against which other methods are judged."""
