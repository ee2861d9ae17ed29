"""Finding one recording under two patients: `propose` picks pairs of clips, and `compare` looks at their frames."""

from lusdata.curation.duplicates.search import find_duplicates

__all__ = ["find_duplicates"]
