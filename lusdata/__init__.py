"""Lung ultrasound data: ingest, curation and manifests. Each name is imported when it is first used."""

import os

import lazy_loader

# onnxruntime reports its use to its maker unless this is set before it is imported, in every process.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
