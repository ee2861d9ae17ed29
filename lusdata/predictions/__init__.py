"""The folder that `lus predict` writes, and the 8-site score from it. None of this needs torch."""
