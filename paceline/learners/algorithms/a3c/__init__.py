"""A3C-style actor-critic (Mnih et al. 2016): actors send rollouts, and the learner takes the gradients."""
