# Varies the noise, as in Table 10 (right) of the science-grounded paper.
name: sgb-noise
seeds: 10
datasets:
  - graph: [covid_respiratory, alzheimers]
    simulate:
      mechanism: mlp
      noise:
        - {kind: normal, sd: 0.316228}  # The variance is 0.1.
        - {kind: uniform, low: 0, high: 1}
priors:
  # These simulated experts have the precision and recall that the paper reports for its LLM on each graph.
  matched:
    - {source: simulated_expert, precision: 0.9, recall: 0.45, only: covid_respiratory}
    - {source: simulated_expert, precision: 0.69, recall: 0.47, only: alzheimers}
methods:
  - {method: pc}
  - {method: [prior_only, pc_prior], prior: matched}
limits: {trial_seconds: 1800}
