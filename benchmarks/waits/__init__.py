"""`python -m benchmarks.waits`: one table of everything that a user waits for."""
