"""A simulated cohort of lung scans with known B-lines."""
