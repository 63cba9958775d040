# Fits deep SCMs of the neuropathic proteins: with the true graph, with one edge missing, and with a chain in its place.
name: cma-neuropathic
seeds: 100
datasets:
  - {scm: [neuropathic, neuropathic_conditioned], simulate: {rows: 10000}}
fits:
  - {graph: truth}
  - {name: missing edge, edges: [age --> av45, age --> tau]}
  - {name: chain, edges: [age --> av45, age --> tau, av45 <-> tau]}
tracking: summaries
