"""This package is the Causal Modelling Agent (Abdulaal et al., 2024): an LLM amends a graph, and deep SCMs score it.

The agent works on a `draft` of the graph. Its loop is in `method`, and each iteration takes these steps:

1. The LLM sees the whole draft and the findings against it, and proposes changes (`global_phase`). It is then asked
   directly about the pairs of those findings, and about the most uncertain others (`feedback`).
2. The edges are amended. The first hypothesis is the LLM's, or the prior's if there is no global phase. After that,
   the parameters choose one of three ways:
   - `decide: weigh` makes a move if the `beliefs` about the edge and the fit together favour it (`weighing`).
   - `decide: sample` and `decide: threshold` apply the proposals, and then decide each pair from the prior's
     probabilities, which are in `action_tables` (`local_phase`).
   - `verify` makes a move only if it raises the likelihood of held-out rows (`verification`).
3. Pairs that may share a hidden cause are tested, and joined as a chain if the fit supports that (`associations`).
4. A deep SCM of the draft is fitted, and scored on held-out rows (`scorers`). The draft's independences and edges are
   tested, which gives the findings for the next step 1 (`feedback`). The paper's loop has no findings or questions.
5. The LLM writes a note on the change and its effect on the score, which it reads in the next step 1 (`global_phase`).
6. The draft, its changes, the findings, the answers and the note are recorded as files (`reports`).

The loop stops after `patience` iterations without progress. `agent` holds the parts and runs steps 1 to 4, and
`parameters` switches them on and off.
"""
