"""The actor and the evaluator of `env=remote`, which answer the calls that a run's gateway passes on."""
