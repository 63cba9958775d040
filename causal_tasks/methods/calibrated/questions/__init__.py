"""This package asks an expert about the pairs that the data leave open, which is a form of active learning.

`questioning.py` runs the loop, in which `choice.py` picks the pairs, `experts.py` gets the answers, and `evidence.py`
weighs them.
"""
