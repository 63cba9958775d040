# Tests for memorisation of the recent graphs, as in Table 3 of the science-grounded paper. Calls an LLM.
# The paper's 63-node COVID-19 graph is not built in. To test it, run `audit` on its XDSL file.
# child_pneumonia is a stand-in for it. Experts drew its 62 nodes and 171 edges, and it was published in 2023.
name: sgb-memorisation-recent
seeds: 3
llms:  # Use --llm to give your own instead.
  gpt-4o: {model: openai/gpt-4o, temperature: 0, training_cutoff: 2023-10, requests_per_minute: 300, max_usd: 10}
memorisation:
  - graph: [alzheimers, covid_respiratory, sweden_transport, child_pneumonia]
    control: [none, anonymised, wrong_name]
    test: [M1, M2, M3]
    context: [0, 0.25, 0.5, 0.75]
