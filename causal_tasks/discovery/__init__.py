"""This package is the framework that all discovery methods share. The methods themselves are in `methods`.

- `method`, `tags` and `shared_parameters` define what a method is, and `results` defines what it returns.
- `context` and `services` hold what a run may use: random streams, shared work, workers, an LLM and a trainer.
- `preparation` checks that a method suits its input, and `running` runs it.
- `bootstrap` repeats a run on resampled rows, and `edge_evidence` tests the edges of a hybrid against the data.
- `llm_options` and `expert_settings` hold the settings of a method that asks an LLM or an expert.
"""
