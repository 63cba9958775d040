"""This package implements `calibrated`, the hybrid that tests each claim of its prior against the data.

`method.py` runs the steps below. `tables/fitting.py` carries out steps 2 to 6 on a table, and `series/fitting.py` on a
time series. Every matrix of edges has causes in rows and effects in columns.

1. Model the prior as the report of an expert whose error rates are unknown (`expert_noise.py`).
2. Average over graphs from the data alone, by Gibbs sampling (`sampling.py`). This is done in two views of the data:
   "ranks", which is linear and hard to mislead, and "values", which fits curves and is sharper where its model holds
   (`tables/analysis.py`, `series/analysis.py`). Runs that differ only in their prior's beliefs share this work.
3. Measure each pair that the prior or the data propose: its independence tests, its probability in each view, and how
   well its columns fit the models (`tables/pair_features.py`, `series/pair_features.py`). On a table, both views are
   also sampled again under the prior, while the expert's error rates are learnt.
4. Estimate each pair twice: by a small network that was trained on simulations (`classifier/network.py`, on the
   inputs of `classifier/features.py`), and by a cautious formula that starts from the prior's claim and moves only on
   the independence tests (`classifier/cautious.py`).
5. Mix the two estimates, leaning on the cautious one where a second network finds that the pair's data break the
   models' assumptions. Then apply two fixed bounds and the prior's hard constraints (`classifier/probabilities.py`).
6. Keep the edges that reach the threshold with the best expected F1 (`decision.py`). Leave an edge undirected if
   nothing favours a direction (`classifier/directions.py`). In a series, choose the lags too (`series/decision.py`).
7. With `ask`, put the most informative pairs to an expert, update the probabilities by the answers, and repeat step 6
   (`questions/`).
8. Report where the graph departs from the prior (`prior_comparison.py`), and what the user should know (`notes.py`).

With `robust: false`, steps 2 to 5 give way to one average over graphs under the prior, whose score is taken to be
right (`tables/single_score.py`).
"""
