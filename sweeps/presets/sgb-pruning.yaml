# Prunes the hybrid's edges by p-value, as in Table 5 of the science-grounded paper.
name: sgb-pruning
seeds: 10
datasets:
  - graph: [covid_respiratory, alzheimers, sweden_transport]
    simulate: {mechanism: mlp}
priors:
  # These simulated experts have the precision and recall that the paper reports for its LLM on each graph.
  matched:
    - {source: simulated_expert, precision: 0.9, recall: 0.45, only: covid_respiratory}
    - {source: simulated_expert, precision: 0.69, recall: 0.47, only: alzheimers}
    - {source: simulated_expert, precision: 0.25, recall: 0.4, only: sweden_transport}
methods:
  - {method: pc_prior, prior: matched, prune_fraction: 0}
  - {method: pc_prior, prior: matched, prune_fraction: [0.05, 0.1, 0.25, 0.5], prune: [lowest_p, highest_p]}
limits: {trial_seconds: 1800}
