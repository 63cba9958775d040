# Tests for memorisation of the bnlearn graphs, as in Table 1 of the science-grounded paper. Calls an LLM.
name: sgb-memorisation-classic
seeds: 3
llms:  # Use --llm to give your own instead.
  gpt-4o: {model: openai/gpt-4o, temperature: 0, training_cutoff: 2023-10, requests_per_minute: 300, max_usd: 10}
memorisation:
  - graph: [asia, cancer, earthquake, child, insurance, alarm]
    control: [none, anonymised, wrong_name]
    test: [M1, M2, M3]
    context: [0, 0.25, 0.5, 0.75]
