# Runs all methods on the 11-node graphs with linear data, as in Table 9 of the science-grounded paper.
name: sgb-linear
seeds: 10
datasets:
  - graph: [covid_respiratory, alzheimers, sweden_transport]
    simulate: {mechanism: linear}
priors:
  # These simulated experts have the precision and recall that the paper reports for its LLM on each graph.
  matched:
    - {source: simulated_expert, precision: 0.9, recall: 0.45, only: covid_respiratory}
    - {source: simulated_expert, precision: 0.69, recall: 0.47, only: alzheimers}
    - {source: simulated_expert, precision: 0.25, recall: 0.4, only: sweden_transport}
methods:
  - {method: pc, test: [fisherz, kci]}
  - {method: [ges, fci, direct_lingam], reference: true}
  - {method: [ica_lingam, notears], standardise: [true, false]}
  - {method: anm, max_depth: 0}  # At depth 0, every dependent pair gets an edge.
  - {method: prior_only, prior: matched}
  - {method: pc_prior, prior: matched, test: [fisherz, kci]}
  - {method: [random, var_sort, true_cpdag]}
limits: {trial_seconds: 1800}
