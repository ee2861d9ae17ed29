"""Faster R-CNN for B-lines, on whole batches of a fixed shape."""
