# Compares the agent with data-driven and LLM-only methods, on two real tables and simulated Alzheimer's data.
name: cma-benchmark
seeds: 3
datasets:
  - {table: arctic_sea_ice}
  # The paper's Alzheimer's data were never published.
  - {graph: alzheimers, name: alzheimers (simulated), simulate: {mechanism: linear, rows: 1000}}
  - {table: sangiovese, exclude: Treatment}
llms:  # Use --llm to give your own instead.
  gpt-4o: {model: openai/gpt-4o, temperature: 0.6, training_cutoff: 2023-10, requests_per_minute: 500, max_usd: 10}
priors:
  asked: {source: llm, strategy: pairwise}
methods:
  - {method: [notears, dag_gnn]}
  - {method: prior_only, prior: asked}
  - {method: cma, decide: [sample, weigh]}  # `sample` is the paper's rule, and `weigh` is ours.
