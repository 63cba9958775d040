# Runs the agent with each of its parts switched off in turn, on simulated Alzheimer's data.
name: cma-ablation
seeds: 5
datasets:
  - {graph: alzheimers, name: alzheimers (simulated), simulate: {mechanism: mlp, rows: 1000}}
llms:  # Use --llm to give your own instead.
  gpt-4o: {model: openai/gpt-4o, temperature: 0.6, training_cutoff: 2023-10, requests_per_minute: 500, max_usd: 10}
methods:
  - method: cma
    decide: sample  # This is the paper's rule.
    memory: [true, false]
    fit: [dscm, linear, none]
    retrieval: &retrieval [null, {folder: alzheimers-notes, embedder: local/sentence-transformers/all-MiniLM-L6-v2, passages: 1}]
  # Only the global phase reads the memory, so there is no memory to switch off here.
  - {method: cma, decide: sample, global_phase: false, fit: [dscm, linear, none], retrieval: *retrieval}
  - {method: cma, decide: sample, local_phase: false, memory: [true, false], fit: [dscm, linear, none]}
