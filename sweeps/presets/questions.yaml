# Compares chosen questions to a simulated expert with as many random ones, and with its answers on every pair.
name: questions
seeds: 10
datasets:
  - graph: [alzheimers, covid_respiratory, sweden_transport]
    simulate: {mechanism: linear, rows: 1000}
priors:
  expert: {source: simulated_expert, accuracy: 0.9}
methods:
  - {method: calibrated, ask: {expert: expert, questions: 11, choose: [gain, random]}}
  - {method: calibrated, prior: [null, expert]}
