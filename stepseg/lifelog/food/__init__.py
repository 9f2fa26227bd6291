"""Dishes, energy and the change of weight that follows, from photos of meals."""
