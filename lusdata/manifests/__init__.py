"""The stored formats: each table's columns, and the names of frames. Nothing here knows a workspace."""
