"""B-lines in new clips. Alone in this library it uses the ingest path, so that they are prepared as training's were."""
