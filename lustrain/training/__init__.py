"""Pretraining and fine-tuning, which share one training loop."""
