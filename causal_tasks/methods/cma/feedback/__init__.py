"""This package lets the rows speak to the LLM.

`findings` tests a draft, `interview` asks the LLM about the pairs in question, and `answers` weighs what it says.
"""
