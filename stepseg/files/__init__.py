"""Read recordings and labels, and write run folders."""
