"""From frames to features: normalised frames, windows, and the anchor embedding."""
