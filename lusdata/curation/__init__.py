"""Splits, duplicates, labels, audit and sharing."""
