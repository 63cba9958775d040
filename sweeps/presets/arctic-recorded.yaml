# Runs PC on the real Arctic sea ice data, with GPT-4's recorded answers as its prior.
name: arctic-recorded
datasets:
  - {table: arctic_sea_ice}
priors:
  gpt-4: {source: recorded, path: arctic_sea_ice, run: [gpt-4_pairwise_1, gpt-4_pairwise_2]}
methods:
  - {method: pc, test: [fisherz, kci]}
  - {method: prior_only, prior: gpt-4}
  - {method: pc_prior, prior: gpt-4, test: [fisherz, kci]}
