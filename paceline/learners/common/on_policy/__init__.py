"""What the policy-gradient algorithms share: an actor-critic, its distributions, advantage estimators."""
