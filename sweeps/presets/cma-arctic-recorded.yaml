# Compares GPT-4's recorded answers on the real Arctic data with the agent that starts from them.
name: cma-arctic-recorded
seeds: 10
datasets:
  - {table: arctic_sea_ice}
priors:
  gpt-4: {source: recorded, path: arctic_sea_ice, run: [gpt-4_pairwise_1, gpt-4_pairwise_2]}
methods:
  - {method: prior_only, prior: gpt-4}
  - {method: cma, prior: gpt-4, global_phase: false}
  - {method: cma, prior: gpt-4, global_phase: false, decide: sample, verify: [false, true]}
  - {method: cma, prior: gpt-4, global_phase: false, decide: sample, chains: auto}
