"""Learn each step's emission model: what the posterior conditions on. Start at `pipeline`."""
