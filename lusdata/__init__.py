"""Lung ultrasound data: ingest, curation and manifests."""
