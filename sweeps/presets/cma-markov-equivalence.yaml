# Tests whether a deep SCM's likelihood tells the true graph from a Markov equivalent one.
name: cma-markov-equivalence
seeds: 100
datasets:
  - {scm: neuropathic_extended, simulate: {rows: 10000}}
fits:
  - {graph: truth}
  - name: equivalent
    edges: [parent --> ancestor, parent --> av45, age --> av45, age --> tau, av45 --> tau]
  - name: missing edge
    edges: [ancestor --> parent, parent --> av45, age --> av45, age --> tau]
  - name: chain
    edges: [ancestor --> parent, parent --> av45, age --> av45, age --> tau, av45 --- tau]
tracking: summaries
