# Runs methods on the catalogue's real tables, with and without controls, under their own priors and a simulated expert.
# With `--data DIR`, the tables in that folder take their place.
name: real
seeds: 3
datasets:
  - {tables: real}
  - {tables: real, controls: {decoys: 2, planted: 3}}
priors:
  own: {source: folder}
  expert: {source: simulated_expert, precision: 0.7, recall: 0.7, errors: llm_like, skip_unfit: true}
methods:
  - {method: calibrated, prior: [null, own, expert]}
  - {method: pc, test: mixed, max_depth: 2}
  - {method: pc_prior, prior: [own, expert], test: mixed, max_depth: 2}
  # The expert states each edge with probability 1, so only the tables' own priors have a threshold to choose.
  - {method: prior_only, prior: own, prior_threshold: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]}
  - {method: prior_only, prior: expert}
limits: {trial_seconds: 1800}
