"""The largest inputs that are read. Anything larger is refused before it is decoded."""

from lusdata.errors import DamagedFileError

MAX_SIDE_PIXELS = 8192
MAX_FRAMES = 100_000
MAX_CLIP_PIXELS = 50 * 10**9
MAX_VOLUME_BYTES = 4 * 10**9
MAX_WHOLE_VOLUME_BYTES = 10**9
"""For the formats that ITK cannot read in parts. Each worker may hold one."""
MAX_MEMBERS = 1_000_000
MAX_MEMBER_BYTES = 20 * 10**9
MAX_EXPANSION = 500
"""Unpacked bytes for each packed byte. A bomb of zeros deflates by 1,000."""
FREE_EXPANSION_BYTES = 256 * 10**6
"""Below this size any expansion is allowed, since a blank picture deflates as well as a bomb."""

TOO_WIDE = f"larger than the limit of {MAX_SIDE_PIXELS} pixels a side"


def check_size(width: int, height: int, n_frames: int = 1) -> None:
    if min(width, height) < 1:
        raise DamagedFileError("declares no picture size")
    if max(width, height) > MAX_SIDE_PIXELS:
        raise DamagedFileError(TOO_WIDE, f"{width}x{height}")
    if n_frames > MAX_FRAMES:
        raise DamagedFileError(f"longer than the limit of {MAX_FRAMES:,} frames", f"{n_frames:,} frames")
    if width * height * n_frames > MAX_CLIP_PIXELS:
        raise DamagedFileError(f"larger than the limit of {MAX_CLIP_PIXELS // 10**9} billion pixels a clip")


def check_expansion(packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_bytes):
        raise DamagedFileError(f"unpacks to more than the limit of {MAX_EXPANSION} times its size")
