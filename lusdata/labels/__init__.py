"""Importing and exporting labels, agreement between labellers, and choosing the frames to label next."""
