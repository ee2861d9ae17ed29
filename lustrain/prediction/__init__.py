"""Finding and counting B-lines in clips. On a CPU nothing here imports PyTorch."""
