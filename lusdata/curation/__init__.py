"""Which patients go where: the search for duplicate recordings, and the splits."""
