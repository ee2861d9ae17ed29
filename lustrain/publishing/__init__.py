"""Exporting a backbone or a detector for use elsewhere."""
