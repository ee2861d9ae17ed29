"""The lus command: parse, call one library function, print."""
