"""This package turns a table and the keywords of `effect` into the causal questions that they ask.

A `study.Study` makes a question for each of the `subgroups` and `levels`. A `table_question.Question` prepares the rows
for an estimator under any adjustment, and a `series_question.SeriesQuestion` does so for a time series.
"""
