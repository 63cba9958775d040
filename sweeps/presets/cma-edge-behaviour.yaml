# Shows how an LLM would add, keep, flip or remove each edge among four variables, with and without retrieval.
name: cma-edge-behaviour
datasets:
  # Only the names and descriptions matter: nothing is fitted.
  - {graph: four-biomarkers.json, simulate: {rows: 100}}
llms:  # Use --llm to give your own instead.
  gpt-4o: {model: openai/gpt-4o, temperature: 0.6, training_cutoff: 2023-10, requests_per_minute: 500, max_usd: 10}
methods:
  - method: cma
    decide: sample
    global_phase: false
    fit: none
    max_iterations: 1
    repeats: 5
    watch: {value: [amyloid, tau, sex, age]}
    retrieval: [null, {folder: alzheimers-notes, embedder: local/sentence-transformers/all-MiniLM-L6-v2, passages: 1}]
