"""From a user's settings to a complete plan that is known to fit its environment and its machine."""
