"""Finding one recording under two patients."""

from lusdata.curation.duplicates.search import find_duplicates

__all__ = ["find_duplicates"]
