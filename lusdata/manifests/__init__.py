"""The workspace and its parquet manifests. Imports no decoder, so training hosts can read it."""
