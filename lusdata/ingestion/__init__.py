"""The ingest job: find files, prepare each in a worker, record the results."""
