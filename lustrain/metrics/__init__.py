"""Matching, precision, recall, average precision and intervals. Nothing here needs PyTorch."""
