"""Readers for each kind of input file. `reader.open_clip` opens any of them as a `Clip`."""
