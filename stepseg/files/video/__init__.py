"""Decode videos, and cache their features and previews."""
