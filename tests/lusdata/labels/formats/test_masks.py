import io
import tarfile

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from lusdata.errors import LusError
from lusdata.labels import files
from lusdata.labels.formats.masks import read_masks
from lusdata.labels.importing import import_labels
from lusdata.manifests.schemas import REVIEWS
from tests.lusdata.labels.making import BOX, ON_SOURCE
from tests.workspaces import add_clips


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


def three_values():
    pixels = mask()
    pixels[100:400, 400:700], pixels[80:96, 200:700] = 2, 3
    return pixels


def test_the_user_can_say_what_each_value_means(lab):
    lab.load(png(three_values(), "L"), "Stíll_mask.png", categories=["1", "2=confluent", "3=pleura"])
    assert lab.column("category_id") == [1, 2, 3]


def test_values_are_named_by_a_list_that_starts_with_the_background(lab):
    lab.write("job/masks/Stíll.png", png(three_values(), "L"))
    lab.write("job/classes.txt", "B-line\nwhite lung\npleura\nrib")
    with pytest.raises(LusError, match="`1`, `2`, `3`"):
        import_labels(lab.folder / "job", workspace=lab.workspace)
    lab.write("job/class_names.txt", "_background_\nB-line\nwhite lung\npleura")
    import_labels(lab.folder / "job", workspace=lab.workspace)
    assert lab.column("category_id") == [1, 2, 3]


def test_colours_are_named_by_cvats_label_map(lab):
    colours = np.array([[0, 0, 0], [250, 50, 83], [9, 9, 9], [0, 0, 255]], np.uint8)
    lab.write("job/SegmentationClass/Stíll.png", png(colours[three_values()], "RGB"))
    rows = (
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nB-line:250,50,83::\nconfluent:9,9,9::\npleura:0,0,255::"
    )
    lab.write("job/labelmap.txt", rows)
    import_labels(lab.folder / "job/SegmentationClass", workspace=lab.workspace)
    assert lab.column("category_id") == [1, 2, 3]


def test_values_are_named_by_slicers_segments(lab):
    image = sitk.GetImageFromArray(three_values())
    for number, name in enumerate(["B-line", "Merged B-lines", "Pleura"]):
        image.SetMetaData(f"Segment{number}_Name", name)
        image.SetMetaData(f"Segment{number}_LabelValue", str(number + 1))
    sitk.WriteImage(image, str(lab.folder / "Stíll.seg.nrrd"))
    import_labels(lab.folder / "Stíll.seg.nrrd", workspace=lab.workspace)
    assert lab.column("category_id") == [1, 2, 3]


def test_a_picture_may_have_a_mask_in_each_categorys_folder(lab):
    for value, folder in enumerate(["b_lines", "confluent", "pleura"], 1):
        lab.write(f"job/masks/{folder}/Stíll.png", png(three_values() == value, "L"))
    assert import_labels(lab.folder / "job", workspace=lab.workspace).frames == 1
    assert lab.column("category_id") == [1, 2, 3]


def oriented(path, direction, origin):
    image = sitk.GetImageFromArray(np.stack([mask(480, 616) * 0, mask(480, 616)]))
    image.SetDirection(np.ravel(direction).tolist())
    image.SetOrigin(origin)
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(image, str(path))
    return path


@pytest.mark.parametrize(
    ("direction", "origin", "axis"),
    [
        (np.diag([1.0, 1, -1]), (0, 0, 1), "frames"),
        (np.diag([-1.0, -1, 1]), (615, 479, 0), "columns"),
        (np.eye(3)[[1, 0, 2]], (0, 0, 0), "columns"),
    ],
)
def test_a_mask_must_lie_as_its_clip_does(lab, direction, origin, axis):
    with pytest.raises(LusError, match=f"reverses or turns the {axis}"):
        import_labels(oriented(lab.folder / "Jane Roe/L1.nrrd", direction, origin), workspace=lab.workspace)
    add_clips(lab.workspace, [{"patient_id": "P5", "path": str(oriented(lab.folder / "v.nii", direction, origin))}])
    with pytest.raises(LusError, match="reverses or turns"):
        import_labels(oriented(lab.folder / "v_mask.nii", np.eye(3), (0, 0, 0)), workspace=lab.workspace)
    import_labels(oriented(lab.folder / "v_mask.nii", direction, origin), workspace=lab.workspace)
    assert lab.boxes() == [BOX]


def test_nibabels_plain_affine_reorders_nothing(lab):
    path = oriented(lab.folder / "Jane Roe/L1.nii.gz", np.diag([-1.0, -1, 1]), (0, 0, 0))
    import_labels(path, workspace=lab.workspace)
    assert (lab.column("image_id"), lab.boxes()) == ([lab.frame_id(1)], [BOX])


@pytest.mark.parametrize(("top", "bottom"), [(100, 400), (0, 480)])
def test_black_on_white_is_not_one_b_line_as_large_as_the_picture(lab, top, bottom):
    pixels = np.full((480, 616), 255, np.uint8)
    pixels[top:bottom, 200:240] = 0
    with pytest.raises(LusError, match="make its background black"):
        lab.load(png(pixels, "L"), f"masks/{lab.png(0)}")


def test_a_mask_may_have_as_many_patches_as_the_limit_says(tmp_path):
    def read(patches):
        Image.fromarray(np.tile(np.uint8([[1, 0], [0, 0]]), patches)).save(tmp_path / "a_mask.png")
        return read_masks(files.list_files(tmp_path))[0].shapes

    assert len(read(200)) == 200
    with pytest.raises(LusError, match="more than 200 separate patches"):
        read(201)
