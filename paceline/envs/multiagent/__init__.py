"""PettingZoo's parallel environments, in which each agent becomes one column of an actor's rollouts."""
