"""Seeded runs of k-means and EM, and their consensus."""
