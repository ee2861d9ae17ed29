"""Matching detections to labels, metrics and pictures."""
