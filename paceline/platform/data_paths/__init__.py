"""The ways from actors to the learner. Each names a writer, a store and a feed."""
