# Follows the last column of Tables 4 and 9 of the science-grounded paper, on random graphs of its size and a stand-in.
# The paper's 63-node COVID-19 graph is not built in. To use it, copy this file and set `graph` to its XDSL file.
name: sgb-random-63
seeds: 3
datasets:
  - graph: {random: {nodes: 63, edges: 138}}
    simulate: {mechanism: [mlp, linear]}
  # Experts drew this graph of 62 nodes and 171 edges. The paper did not use it.
  - graph: child_pneumonia
    name: child_pneumonia (stand-in)
    simulate: {mechanism: [mlp, linear]}
priors:
  # This simulated expert has the precision and recall that the paper reports for its LLM at this size.
  matched: {source: simulated_expert, precision: 0.06, recall: 0.04}
methods:
  - {method: pc}
  - {method: [fci, direct_lingam], reference: true}
  - {method: ica_lingam}
  - {method: anm, max_depth: 0}  # At depth 0, every dependent pair gets an edge.
  - {method: prior_only, prior: matched}
  - {method: pc_prior, prior: matched}
  # The prior's many false edges swell the neighbourhoods, and with no depth limit one KCI trial takes very long.
  - {method: pc, test: kci, max_depth: 2}
  - {method: pc_prior, prior: matched, test: kci, max_depth: 2}
  - {method: [random, var_sort, true_cpdag]}
limits: {trial_seconds: 1800}
