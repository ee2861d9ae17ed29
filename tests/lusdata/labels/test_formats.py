"""CVAT, LabelMe, YOLO and masks."""

import io
import shlex
import tarfile
import zipfile

import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from lusdata.errors import LusError
from lusdata.labels import files
from lusdata.labels.importing import import_labels
from lusdata.manifests.schemas import ANNOTATIONS, CLIPS, FRAMES, ORIGINS, REVIEWS
from lusdata.workspace.workspace import Workspace
from tests.lusdata.labels.making import BOX, coco

OWNER = "<owner><username>kim</username><email>kim@example.org</email></owner>"
CORNERS = 'xtl="200" ytl="100.0" xbr="240" ybr="400"'
ON_SOURCE = [158, 50, 20, 150]


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def cvat_image(name, body):
    image = f'<image id="0" name="{name}" width="616" height="480">{body}</image>'
    return f"<annotations><meta><task>{OWNER}</task></meta>{image}</annotations>"


def cvat_video(source):
    meta = f"<task><start_frame>0</start_frame><stop_frame>1</stop_frame><source>{source}</source></task>"
    boxes = f'<box frame="0" outside="0" {CORNERS}/><box frame="1" outside="1" {CORNERS}/>'
    return f'<annotations><meta>{meta}</meta><track id="0" label="B-line">{boxes}</track></annotations>'


def test_zipped_cvat_images_leave_the_owner_behind(lab):
    body = """<box label="B-line" xtl="10.25" ytl="20.5" xbr="30.75" ybr="99"/>
        <polygon label="B-line" points="100,10;110,10;130,90;105,90"/>
        <polyline label="B-line" points="220,100;220,400"/>
        <mask label="B-line" rle="0, 2, 2, 2" left="300" top="7" width="3" height="2"/>
        <box label="B-line" xtl="400" ytl="100" xbr="500" ybr="120" rotation="90"/>
        <ellipse label="rib" cx="1" cy="1" rx="1" ry="1"/>"""
    archive = zipped({"annotations.xml": cvat_image(lab.png(), body), "__MACOSX/._annotations.xml": "\0"})
    with pytest.raises(LusError, match="--line-width"):
        lab.load(archive, "task.zip")
    assert lab.load(archive, "task.zip", line_width=40).format == "cvat"
    assert lab.boxes() == [[10.25, 20.5, 20.5, 78.5], [100, 10, 30, 80], BOX, [300, 7, 3, 2], [440, 60, 20, 100]]
    assert set(lab.column("labeller")) == {"unnamed"}
    assert b"kim" not in lab.state()["log.jsonl"]


def test_a_cvat_track_is_gone_where_it_is_outside(lab):
    assert lab.load(cvat_video("scan.mp4"), "a.xml").unreviewed == 1
    assert (lab.column("image_id"), lab.boxes()) == ([lab.frame_id(0, "video")], [ON_SOURCE])
    assert lab.load(cvat_video("scan.mp4"), "a.xml", empty_is_negative=True).negatives == 1


def test_a_video_that_the_file_does_not_name(lab):
    for content, name in ((cvat_video(""), "a.xml"), (coco(("frame_000000.PNG", BOX)), "a.json")):
        with pytest.raises(LusError, match="--clip"):
            lab.load(content, name)
        assert lab.load(content, name, clip="scan.mp4").frames == 1
        assert lab.boxes() == [ON_SOURCE]


def test_cvat_tags_mark_negatives_and_automatic_shapes_are_a_models(lab):
    assert lab.load(cvat_image(lab.png(0), '<tag label="No B-lines"/>'), "a.xml").negatives == 1
    lab.load(cvat_image(lab.png(1), f'<box label="B-line" source="auto" {CORNERS}/>'), "a.xml", kind="human")
    assert lab.column("labeller_kind") == ["model"]


@pytest.mark.parametrize("xml", ['<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "<annotations><ima"])
def test_entities_and_broken_xml_are_refused(lab, xml):
    with pytest.raises(LusError, match="not valid XML"):
        lab.load(xml, "a.xml")


def test_archives_are_read_within_limits(lab, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10**6)
    with pytest.raises(LusError, match="limit of 1 MB"):
        lab.load(zipped({"a.xml": " " * 2 * 10**6}), "a.zip")
    with pytest.raises(LusError, match="Cannot read"):
        lab.load(zipped({"a.xml": "<a/>"})[:-9], "a.zip")


def test_labelme_shapes(lab):
    drawn = {
        "rectangle": [[240, 100], [200, 400]],
        "polygon": [[10, 10], [20, 10], [30, 90]],
        "line": [[300, 0], [300, 50]],
        "linestrip": [[400, 0], [400, 20], [400, 70]],
    }
    shapes = [{"label": "b-line", "shape_type": kind, "points": points} for kind, points in drawn.items()]
    lab.write("job/a.json", {"shapes": shapes, "imagePath": f"..\\pictures\\{lab.png(0)}"})
    lab.write("job/b.json", {"shapes": [], "imagePath": lab.png(1), "flags": {"reviewed": True}})
    lab.write("job/c.json", {"shapes": [], "imagePath": lab.png(0, "video"), "flags": {"reviewed": False}})
    result = import_labels(lab.folder / "job", workspace=lab.workspace, line_width=10)
    assert (result.format, result.negatives, result.unreviewed) == ("labelme", 1, 1)
    assert lab.boxes() == [[10, 10, 20, 80], BOX, [295, 0, 10, 50], [395, 0, 10, 70]]


def test_yolo_boxes_polygons_classes_and_empty_files(lab):
    lab.write("set/data.yaml", "names:\n  0: pleura\n  1: B-line\n")
    lab.write("set/README.txt", "Drawn in 2024".encode("utf-16"))
    lab.write("set/train/labels/Stíll.txt", "0 .5 .1 .9 .05\r\n1 .5 .5 .1 .5\r\n\r\n1 .2 0 .3 0 .4 1 .3 1 .2 .5\r\n")
    lab.write(f"set/train/labels/{lab.png()[:-4]}.txt", "")
    result = import_labels(lab.folder / "set/train/labels", workspace=lab.workspace)
    assert (result.format, result.frames, result.negatives) == ("yolo", 2, 1)
    assert lab.boxes() == [[158, 0, 100, 480], [283, 120, 50, 240]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 220 250 40 300", "from 0 to 1"),
        ("0 0,5 0,5 0,1 0,5", "line 1"),
        ("0 .2 0 .3 0 .4 1 .3", "pairs"),
        ("0 .5 .5 .1 .5\n1 .5 .1 .9 .05", "`0`, `1`"),
    ],
)
def test_doubtful_yolo_is_refused(lab, text, message):
    with pytest.raises(LusError, match=message):
        lab.load(text, "Stíll.txt")


def test_a_folder_with_two_formats_needs_a_choice(lab):
    lab.write("both/Stíll.txt", "0 .5 .5 .1 .5")
    lab.write("both/a.json", coco((lab.png(), BOX)))
    with pytest.raises(LusError, match="coco and as yolo"):
        import_labels(lab.folder / "both", workspace=lab.workspace)
    assert import_labels(lab.folder / "both", workspace=lab.workspace, format="yolo").format == "yolo"


@pytest.mark.usefixtures("in_process")
def test_the_lus_bald_layout_imports_after_the_ingest_that_the_error_names(tmp_path, lus):
    labels = {"train": "0 .4 .2 .5 .2 .5 .8 .4 .8", "val": "0 .6 .2 .7 .2 .7 .5 .7 .8 .6 .8"}
    for seed, (part, text) in enumerate(labels.items()):
        for folder in ("images", "labels"):
            (tmp_path / "LUS BALD" / part / folder).mkdir(parents=True)
        speckle = cv2.blur(np.random.default_rng(seed).integers(20, 200, (200, 300), np.uint8), (3, 3))
        cv2.imwrite(str(tmp_path / "LUS BALD" / part / "images/1.png"), speckle)
        (tmp_path / "LUS BALD" / part / "labels/1.txt").write_text(text)
    command = ("labels", "import", tmp_path / "LUS BALD", "-w", tmp_path / "ws")
    assert "train/images" in lus(*command).err
    assert lus("ingest", tmp_path / "LUS BALD/train/images", "-w", tmp_path / "ws").code == 0
    advice = next(line for line in lus(*command).err.splitlines() if "lus ingest" in line)
    assert lus(*shlex.split(advice.partition(": ")[2])[1:]).code == 0
    assert lus(*command).code == 0
    workspace = Workspace.open(tmp_path / "ws")
    found = workspace.read(ANNOTATIONS).merge(workspace.read(FRAMES), left_on="image_id", right_on="frame_id")
    found = found.drop(columns="path").merge(workspace.read(CLIPS)).merge(workspace.read(ORIGINS))
    lefts = {row.path.split("/")[-3]: (row.bbox[0] - row.offset_x) / row.scale for row in found.itertuples()}
    assert lefts == pytest.approx({"train": 120, "val": 180}, abs=0.1)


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
