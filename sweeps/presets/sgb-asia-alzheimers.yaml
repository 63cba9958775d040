# Compares PC, an LLM and both on an old and a recent graph, as in Figure 1b of the science-grounded paper. Calls an LLM.
name: sgb-asia-alzheimers
seeds: 10
datasets:
  - graph: [asia, alzheimers]
    simulate: {mechanism: mlp}
llms:  # Use --llm to give your own instead.
  gpt-4o: {model: openai/gpt-4o, temperature: 0, training_cutoff: 2023-10, requests_per_minute: 300, max_usd: 10}
priors:
  asked: {source: llm, strategy: bfs}
methods:
  - {method: pc}
  - {method: [prior_only, pc_prior], prior: asked}
