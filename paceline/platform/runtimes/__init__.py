"""The runtimes, which run the actors, the shards and the learner in one process or on Ray."""
