# Varies the weights of the MLPs, as in Table 11 (left) of the science-grounded paper.
name: sgb-initialisation
seeds: 10
datasets:
  - graph: [covid_respiratory, alzheimers]
    simulate:
      mechanism: mlp
      weights: [{kind: normal, sd: 1}, {kind: xavier}]
priors:
  # These simulated experts have the precision and recall that the paper reports for its LLM on each graph.
  matched:
    - {source: simulated_expert, precision: 0.9, recall: 0.45, only: covid_respiratory}
    - {source: simulated_expert, precision: 0.69, recall: 0.47, only: alzheimers}
methods:
  - {method: pc}
  - {method: [prior_only, pc_prior], prior: matched}
limits: {trial_seconds: 1800}
