"""Training and evaluation of the B-line detector."""
