"""Read image files, and when and where each was taken."""
