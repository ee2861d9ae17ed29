"""Who labelled, raters side by side, and repeated imports."""

import json

import pytest

from lusdata.errors import LusError
from lusdata.labels.agreement import label_agreement
from lusdata.labels.importing import import_labels
from lusdata.manifests.schemas import REVIEWS
from lusdata.workspace.labels import chosen_labels
from tests.lusdata.labels.making import BOX, coco
from tests.workspaces import add_clips

OTHER = [300, 100, 40, 300]


def test_importing_twice_changes_nothing(lab):
    document = coco(({"file_name": "scan.mp4", "frame_index": 0}, {"segmentation": [[1.111, 3, 333.3, 5, 444, 999]]}))
    assert lab.load(document, kind="human").changed
    before = lab.state()
    assert not lab.load(document, kind="human").changed
    assert not lab.load(document).changed
    assert lab.state() == before


def test_the_order_of_imports_does_not_matter(lab):
    twin = lab.copy(lab.folder / "twin")
    work = [(coco((lab.png(0), BOX, OTHER)), "a"), (coco((lab.png(0), BOX), (lab.png(1), BOX)), "b")]
    for target, order in ((lab, work), (twin, work[::-1])):
        for document, name in order:
            target.load(document, labeller=name)
    assert lab.state()["annotations.parquet"] == twin.state()["annotations.parquet"]
    assert lab.column("id") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({"contributor": "model-labelled"}, ("model-labelled", "model")),
        ({"contributor": "simulator"}, ("simulator", "model")),
        ({"description": "Model-labelled B-lines"}, ("unnamed", "model")),
        ({"contributor": "Rater 1 <one@example.org>", "description": "By experts"}, ("Rater 1", "unknown")),
        ({"contributor": "C:\\Users\\Jane Roe"}, ("unnamed", "unknown")),
        ({"contributor": "Zoe\u0308"}, ("Zoë", "unknown")),
        ({"contributor": "Label Studio"}, ("unnamed", "unknown")),
        ("anything", ("unnamed", "unknown")),
    ],
)
def test_what_a_header_is_evidence_of(lab, info, expected):
    assert lab.load(coco((lab.png(), BOX), info=info), "Jane Roe.json").labellers == (expected,)
    assert b"Roe" not in lab.state()["log.jsonl"]


def test_scored_shapes_are_a_models(lab):
    assert lab.load(coco((lab.png(), {"bbox": BOX, "score": 0.9}))).labellers == (("model", "model"),)


@pytest.mark.parametrize("options", [{"labeller": "a@example.org"}, {"labeller": " "}, {"kind": "expert"}])
def test_unfit_names_and_kinds_are_refused(lab, options):
    with pytest.raises(LusError, match="labeller"):
        lab.load(coco((lab.png(), BOX)), **options)


def test_an_unnamed_file_overwrites_nothing_without_the_users_word(lab):
    lab.load(coco((lab.png(), BOX)))
    with pytest.raises(LusError, match=r"--labeller NAME.*--replace"):
        lab.load(coco((lab.png(), OTHER)))
    assert lab.boxes() == [BOX]
    assert lab.load(coco((lab.png(), OTHER)), replace=True).replaced == 1
    assert lab.boxes() == [OTHER]


def test_two_raters_in_one_folder_are_refused(lab):
    lab.write("both/a.json", coco((lab.png(), BOX)))
    lab.write("both/b.json", coco((lab.png(), OTHER)))
    with pytest.raises(LusError, match="labels differently"):
        import_labels(lab.folder / "both", workspace=lab.workspace)


def test_a_correction_replaces_that_labellers_work_on_those_frames_only(lab):
    lab.load(coco((lab.png(0), BOX, [10, 10, 9, 9]), (lab.png(1), BOX)), labeller="Ann", kind="human")
    lab.load(coco((lab.png(0), BOX)), labeller="Bo")
    result = lab.load(coco((lab.png(0), OTHER), (lab.png(1),), info={"contributor": "ann"}))
    assert (result.replaced, result.kept, result.labellers) == (1, 1, (("Ann", "human"),))
    rows = zip(lab.column("image_id"), lab.column("labeller"), lab.boxes(), strict=True)
    first, second = lab.frame_id(0), lab.frame_id(1)
    assert sorted(rows) == sorted([(first, "Ann", OTHER), (first, "Bo", BOX), (second, "Ann", BOX)])


def test_people_train_before_unknown_labellers_and_models_then_the_first_by_name(lab):
    labellers = [("a", "model"), ("b", "unknown"), ("d", "human"), ("c", "human")]
    for number, (name, kind) in enumerate(labellers):
        assert not lab.load(coco((lab.png(), [50 * number, 0, 9, 9])), labeller=name, kind=kind).outranked
        assert chosen_labels(lab.workspace).annotations["labeller"].tolist() == [name]
    assert lab.load(coco((lab.png(), BOX)), labeller="e", kind="human").outranked == 1


def test_agreement_is_reported_after_an_overlapping_import_and_on_request(lab, lus):
    names = [lab.png(0), lab.png(1), lab.png(0, "video"), lab.png(1, "video")]
    first = coco((names[0], BOX, OTHER), (names[1], BOX), (names[2],), (names[3],))
    second = coco((names[0], [200, 100, 40, 240], BOX), (names[1],), (names[2],), (names[3],))
    assert lab.load(first, labeller="a", empty_is_negative=True).agreement == ()
    (pair,) = lab.load(second, labeller="b", empty_is_negative=True).agreement
    assert (pair.shared, pair.same_verdict, pair.kappa, pair.f1, pair.mean_iou) == (4, 0.75, 0.5, 0.4, 1)
    assert label_agreement(workspace=lab.workspace) == (pair,)
    assert "kappa 0.50, box F1 0.40" in lus("labels", "agreement", "-w", lab.workspace.root).out
    assert json.loads(lus("labels", "agreement", "--json", "-w", lab.workspace.root).out)[0]["f1"] == 0.4


def test_the_real_label_files_are_model_labelled(real_data, lab):
    """On clips of the stated sizes; `make real` imports them onto the ingested ones."""
    document = json.loads((real_data / "labels/pocus.json").read_text())
    stills = {image["file_name"]: image for image in document["images"] if "pocus_images" in image["file_name"]}
    clips = [
        {"patient_id": "P", "path": f"/data/{name}", "source_width": image["width"], "source_height": image["height"]}
        | {"area_xyxy": [0, 0, image["width"], image["height"]], "scale": 480 / max(image["width"], image["height"])}
        for name, image in stills.items()
    ]
    add_clips(lab.workspace, clips[:4])
    result = import_labels(real_data / "labels/pocus.json", workspace=lab.workspace, skip_unmatched=True)
    assert (result.frames, set(lab.column("labeller_kind", REVIEWS))) == (4, {"model"})
