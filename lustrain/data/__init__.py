"""Which frames and labels a run may use. Nothing here needs PyTorch."""
