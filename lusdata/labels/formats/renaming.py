"""Undoing what Roboflow and Label Studio do to a picture's name."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from lusdata.labels.pictures import LabelledPicture

_ROBOFLOW = re.compile(r"(.+?)(?:_(png|jpe?g|bmp|tiff?|webp))?(?:_jpg)*\.rf\.[0-9a-f]+(?:\.\w+)?", re.IGNORECASE)
_LABEL_STUDIO = re.compile(r"([0-9a-f]{8})(?:-|__)(.+)")


def restore_names(pictures: Sequence[LabelledPicture]) -> None:
    """Give each picture that a tool has renamed its `original_name`.

    >>> pictures = [LabelledPicture(name, "") for name in ("a_png.rf.0adf.jpg", "images/3fa91c07-b%201.png")]
    >>> restore_names(pictures)
    >>> [picture.original_name for picture in pictures]
    ['a.png', 'b 1.png']
    """
    names = [unquote(re.split(r"[/\\]", picture.name)[-1]) for picture in pictures]
    prefixed = [_LABEL_STUDIO.fullmatch(name) for name in names]
    # Eight digits may as well be a date or a patient's id. Label Studio's are random, so most hold a letter.
    by_label_studio = any(match and not match[1].isdecimal() for match in prefixed)
    for picture, name, prefix in zip(pictures, names, prefixed, strict=True):
        if match := _ROBOFLOW.fullmatch(name):
            picture.original_name = picture.original_name or ".".join(filter(None, match.groups()))
            picture.re_encoded = True
        elif prefix and by_label_studio:
            picture.original_name = prefix[2]
        elif "%" in picture.name:
            picture.original_name = name
