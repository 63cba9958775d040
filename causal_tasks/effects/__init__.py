"""This package estimates the effect of one variable on another, and checks whether a graph fits a table.

`estimation.effect` goes from a table and a graph to an estimate in these steps:

1. `graph_sources` loads the variables and supplies the graphs. `matching` matches a given graph with the table's
   columns. If a method is given instead, `uncertainty` collects the graphs that it leaves possible.
2. `questions` makes one question for each subgroup, and for each level of the cause that is compared.
3. `identification` reads from each graph what to adjust for, or why the effect is not identified.
4. `estimators` estimates the effect under each adjustment. In a table with gaps, `incomplete_rows` weights the complete
   rows or pools the estimates from imputed tables.
5. `answers` combines the estimates into one `result.Effect`, whose interval covers all the graphs.

`settings` holds the keywords of `effect`. `checks.checking.check` tests the independences that a graph implies.
"""
