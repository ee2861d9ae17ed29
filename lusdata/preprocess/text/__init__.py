"""Finding burned-in text, so that it can be erased."""
