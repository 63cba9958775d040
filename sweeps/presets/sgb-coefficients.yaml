# Varies the linear coefficients, as in Table 11 (right) of the science-grounded paper.
name: sgb-coefficients
seeds: 10
datasets:
  - graph: [covid_respiratory, alzheimers]
    simulate:
      mechanism: linear
      weights:
        - {kind: normal, sd: 1.414214}  # The variance is 2.
        - {kind: uniform, low: -1, high: 1}
priors:
  # These simulated experts have the precision and recall that the paper reports for its LLM on each graph.
  matched:
    - {source: simulated_expert, precision: 0.9, recall: 0.45, only: covid_respiratory}
    - {source: simulated_expert, precision: 0.69, recall: 0.47, only: alzheimers}
methods:
  - {method: pc}
  - {method: [prior_only, pc_prior], prior: matched}
limits: {trial_seconds: 1800}
