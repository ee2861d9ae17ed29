"""Turning seconds into frames."""

USUAL_FRAME_RATE_HZ = 25.0
"""Assumed where a file gives none."""
_FASTEST_HZ = 100.0
"""Bounds the work, which grows with the number of frames in a moment."""


def working_rate_hz(frame_rate_hz: float | None) -> float:
    return min(frame_rate_hz or USUAL_FRAME_RATE_HZ, _FASTEST_HZ)
