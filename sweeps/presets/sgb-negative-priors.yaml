# Adds priors on absent edges, as in Tables 7 and 8 of the science-grounded paper.
name: sgb-negative-priors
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
  # This expert also knows the forbidden edges that the graph's authors published.
  with_forbidden:
    - {source: simulated_expert, precision: 0.25, recall: 0.4, only: sweden_transport, add_forbidden: true}
methods:
  - {method: pc}
  - {method: pc_prior, prior: matched, negative_fraction: [0, 0.25, 0.5, 0.75, 1]}
  - {method: pc_prior, prior: with_forbidden}
limits: {trial_seconds: 1800}
