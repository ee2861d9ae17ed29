"""The model-based baseline: line detection as an inverse problem (Anantrasirichai et al., IEEE TMI 36(10), 2017)."""
