"""The paths that data takes from the actors to the learner. Each names a writer, a store and a feed."""
