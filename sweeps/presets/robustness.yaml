# Simulates data that break one assumption at a time, mildly and badly, under a good and a poor LLM-like expert.
name: robustness
seeds: 10
datasets:
  - name: clean
    graph: &graphs {random: {nodes: 10, edges: 15}}
    simulate: &linear {rows: 1000, scale: per_node, weights: {kind: uniform, low: 0.3, high: 1.2}}
  - {name: hidden_causes, graph: *graphs, simulate: {<<: *linear, hidden_causes: [0.25, 0.5]}}
  - {name: measurement_error, graph: *graphs, simulate: {<<: *linear, measurement_error: [0.1, 0.3]}}
  - {name: skew, graph: *graphs, simulate: {<<: *linear, skew: [0.5, 1]}}
  - {name: ordinal, graph: *graphs, simulate: {<<: *linear, ordinal: [0.5, 1]}}
  - {name: varying_noise, graph: *graphs, simulate: {<<: *linear, varying_noise: [0.5, 1]}}
  - {name: autocorrelation, graph: *graphs, simulate: {<<: *linear, autocorrelation: [0.5, 0.9]}}
  - {name: batch_effects, graph: *graphs, simulate: {<<: *linear, batch_effects: [0.5, 1]}}
  - {name: outliers, graph: *graphs, simulate: {<<: *linear, outliers: [0.01, 0.05]}}
  - {name: selection, graph: *graphs, simulate: {<<: *linear, selection: [0.3, 0.6]}}
  - name: deep_mlp
    graph: *graphs
    simulate: {mechanism: mlp, layers: 5, weights: {kind: normal}, rows: 1000, scale: per_node}
priors:
  good-expert: {source: simulated_expert, precision: 0.8, recall: 0.8, errors: llm_like}
  poor-expert: {source: simulated_expert, precision: 0.3, recall: 0.3, errors: llm_like}
methods:
  - {method: [pc, calibrated]}
  - {method: [prior_only, pc_prior, prior_average, calibrated], prior: [good-expert, poor-expert]}
limits: {trial_seconds: 600}
