"""The benchmark protocol: activities, their truth, fits over seeds, and results tables."""
