"""Samples, features and modalities, and what they show about each other."""
