"""Read sensor logs and text matrices."""
