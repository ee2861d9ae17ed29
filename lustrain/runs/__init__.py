"""What a run stores: its folder, its settings and its model card. Nothing here needs PyTorch."""
