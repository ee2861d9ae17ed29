"""A workspace: reading and changing it safely, its history, and the questions that every stage asks of it."""
