"""What a data steward decides: who is who, what may be seen, and who is forgotten."""
