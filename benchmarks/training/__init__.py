"""Training speed, beside a plain PyTorch loop and the paper's set-up: `python -m benchmarks.training`."""
