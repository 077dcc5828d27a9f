"""Comparison, history and merging of results across git revisions, without data or models."""
