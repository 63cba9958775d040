# Runs the agent on a synthetic table with synthetic brain images, and computes counterfactuals under the true graph.
name: cma-multimodal
datasets:
  - {scm: synthetic_alzheimers, simulate: {rows: 2000}}
llms:  # Use --llm to give your own instead.
  gpt-4o: {model: openai/gpt-4o, temperature: 0.6, training_cutoff: 2023-10, requests_per_minute: 500, max_usd: 10}
methods:
  - {method: cma, decide: sample, verify: [false, true]}
  - {method: cma}
fits:
  - {graph: truth, do: [age+=10, sex=female, brain_volume*=0.9, ventricle_volume*=1.5]}
