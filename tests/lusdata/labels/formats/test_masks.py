import io
import tarfile

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from lusdata.errors import LusError
from lusdata.labels import files
from lusdata.labels.importing import import_labels
from lusdata.manifests.schemas import REVIEWS
from tests.lusdata.labels.making import BOX, ON_SOURCE


def mask(rows=960, columns=1000, value=1):
    pixels = np.zeros((rows, columns), np.uint8)
    pixels[100:400, 200:240] = value
    return pixels


def png(pixels, mode):
    image, data = Image.fromarray(pixels).convert(mode), io.BytesIO()
    image.save(data, "PNG")
    return data.getvalue()


def volume(folder, name, pixels):
    sitk.WriteImage(sitk.GetImageFromArray(pixels), str(folder / name))
    return (folder / name).read_bytes()


@pytest.mark.parametrize("mode", ["L", "1", "P", "RGBA"])
def test_png_masks_beside_their_pictures(lab, mode):
    pixels = mask(480, 616, 255)
    pixels[10:20, 300:305] = 255
    lab.write(f"job/masks/{lab.png(0)}", png(pixels, mode))
    lab.write(f"job/masks/{lab.png(1)}", png(pixels * 0, mode))
    lab.write(f"job/images/{lab.png(0)}", b"not read")
    result = import_labels(lab.folder / "job", workspace=lab.workspace)
    assert (result.format, result.unreviewed, lab.boxes()) == ("masks", 1, [BOX, [300, 10, 5, 10]])


def test_a_mask_of_several_values_needs_the_b_lines_named(lab):
    pixels = mask(value=2)
    pixels[80:100] = 1
    with pytest.raises(LusError, match="`1`, `2`"):
        lab.load(png(pixels, "L"), "Stíll_mask.png")
    lab.load(png(pixels, "L"), "Stíll_mask.png", categories=["2"])
    assert lab.boxes() == [ON_SOURCE]


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_a_volume_holds_a_mask_for_each_frame(lab, suffix):
    lab.load(volume(lab.folder, f"v{suffix}", np.stack([mask() * 0, mask()])), f"scan{suffix}")
    assert (lab.column("frame_id", REVIEWS), lab.boxes()) == ([lab.frame_id(1, "video")], [ON_SOURCE])
    with pytest.raises(LusError, match="mask of 3 frames"):
        lab.load(volume(lab.folder, f"v{suffix}", np.stack([mask()] * 3)), f"scan{suffix}")
    with pytest.raises(LusError, match="damaged"):
        lab.load(b"nothing", f"scan{suffix}")


def test_pairs_archive_has_rows_first(lab, monkeypatch):
    turned = volume(lab.folder, "v.nii.gz", mask().T)
    with tarfile.open(lab.folder / "Stíll_png_Label.tar", "w") as archive:
        archive.add(lab.folder / "v.nii.gz", "Stíll_png_Label.nii.gz")
    import_labels(lab.folder / "Stíll_png_Label.tar", workspace=lab.workspace)
    assert lab.boxes() == [ON_SOURCE]
    with pytest.raises(LusError, match="960x1000"):
        lab.load(turned, "Stíll.nii.gz")
    monkeypatch.setattr(files, "MAX_TAR_BYTES", 1000)
    with pytest.raises(LusError, match="unpacks to more than the limit"):
        import_labels(lab.folder / "Stíll_png_Label.tar", workspace=lab.workspace)
