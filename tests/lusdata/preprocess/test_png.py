import io

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from lusdata.preprocess.frames import encode_png


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_another_reader_gets_the_same_grey_pixels(picture):
    data = encode_png(picture.T)
    Image.open(io.BytesIO(data)).verify()
    np.testing.assert_array_equal(Image.open(io.BytesIO(data)), picture.T, strict=True)
