"""Scoring a detector against held-out labels and ratings."""
