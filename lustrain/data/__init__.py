"""Which frames a run may use, and how they reach the device."""
