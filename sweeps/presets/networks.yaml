# Draws rows from the probability tables of published categorical networks, and gives methods a simulated expert.
name: networks
seeds: 3
datasets:
  # These networks come from the bnlearn repository.
  - graph: [asia, cancer, earthquake, survey, sachs_network, child, insurance, alarm,
            hailfinder, hepar2, win95pts, andes]
    simulate: &rows {mechanism: network, rows: 1500}
  # Experts drew these networks, which were published in 2022 or later.
  - graph: [permafrost, electrolyser_safety, water_weeds, pipe_corrosion, marine_park, child_pneumonia]
    simulate: *rows
priors:
  expert: {source: simulated_expert, precision: 0.7, recall: 0.7, errors: llm_like}
methods:
  - {method: [prior_only, calibrated], prior: expert}
limits: {trial_seconds: 1800}
