# Compares two methods with and without a model-labelled prior, that prior alone, and the agent.
# The data are simulated from three science-grounded graphs, or come from 442 real patients, whose graph is unknown.
name: demo
seeds: 5
datasets:
  - graph: [alzheimers, covid_respiratory, sweden_transport]
    simulate: {mechanism: [linear, mlp], rows: 1000}
  - {table: diabetes, held_out: 0.25}
priors:
  bundled: {source: bundled}
methods:
  - {method: pc, test: [fisherz, kci], max_depth: 2}
  - {method: prior_only, prior: bundled}
  - {method: pc_prior, prior: bundled, test: [fisherz, kci], max_depth: 2}
  - {method: calibrated, prior: [null, bundled]}
  - {method: cma, prior: bundled, global_phase: false, memory: false, fit: linear}
limits: {trial_seconds: 600}
