"""Readers: each kind of input file becomes the same typed clip and its frames."""
