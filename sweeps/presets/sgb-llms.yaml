# Compares LLMs and strategies, alone and with PC, as in Tables 4 and 6 of the science-grounded paper. Calls LLMs.
name: sgb-llms
seeds: 10
datasets:
  - graph: [covid_respiratory, alzheimers, sweden_transport]
    simulate: {mechanism: mlp}
llms:  # Use --llm to give your own instead.
  gpt-4o: {model: openai/gpt-4o, temperature: 0, training_cutoff: 2023-10, requests_per_minute: 300, max_usd: 10}
  llama-3.1: {model: ollama_chat/llama3.1, api_base: "http://localhost:11434", temperature: 0, max_concurrency: 2}
priors:
  asked: {source: llm, strategy: [pairwise, bfs, triplet]}
methods:
  - {method: pc, test: [fisherz, kci]}
  - {method: prior_only, prior: asked}
  - {method: pc_prior, prior: asked, test: [fisherz, kci]}
limits: {trial_seconds: 1800}
