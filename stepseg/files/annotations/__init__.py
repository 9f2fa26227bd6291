"""Read and write label files."""
