"""What a clinician does, in a browser."""

import re

import pytest

from lusdata.ingestion.job import ingest
from lusdata.labels.marking import count_clip, mark_frame
from lusdata.manifests import schemas
from lusdata.workspace.labels import chosen_labels
from tests.exports import scan
from tests.lusdata.labels.making import Lab
from tests.lusdata.labels.test_blinding import write_predictions

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def lab(tmp_path):
    return Lab.create(tmp_path / "workspace")


def click(page, *points):
    """At places in the frame."""
    for point in points:
        to_screen = "(layer, [x, y]) => new DOMPoint(x, y).matrixTransform(layer.getScreenCTM()).toJSON()"
        where = page.eval_on_selector(".stage > svg", to_screen, point)
        page.mouse.click(where["x"], where["y"])


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def shows(page, clip_id):
    page.wait_for_selector(f".labelling[data-clip={clip_id}]")


def test_the_models_marks_are_corrected_and_others_drawn(lab, serve, visit, saved):
    write_predictions(lab.workspace, lab.workspace.root / "predictions")
    page = visit(serve(lab.workspace), f"#label?clip={lab.clips['cine']}&frame=1")
    page.wait_for_selector(".shape.proposed")

    def stored(shapes):
        page.wait_for_function("(n) => document.querySelectorAll('.shape').length === n", arg=shapes)
        saved(page)
        rows = lab.workspace.read(schemas.ANNOTATIONS).sort_values("category_id", kind="stable")
        return len(lab.workspace.read(schemas.REVIEWS)), rows[["category_id", "labeller_kind"]].to_numpy().tolist()

    press(page, "s Delete")
    assert stored(0) == (0, [])
    press(page, "u")
    stored(1)
    press(page, "p Enter ArrowRight ArrowRight Enter")
    assert stored(2) == (0, [[1, "model"], [3, "human"]])
    press(page, "b")
    click(page, (400, 100), (402, 101), (500, 300))
    assert stored(3) == (1, [[1, "model"], [2, "human"], [3, "human"]])
    assert lab.workspace.read(schemas.ANNOTATIONS).query("category_id == 2")["bbox"].item() == pytest.approx(
        [400, 100, 100, 380], abs=2
    )
    press(page, "Delete")
    assert stored(2) == (0, [[1, "model"], [3, "human"]])
    press(page, "u")
    stored(3)
    page.reload()
    stored(3)
    click(page, (120, 300))
    press(page, "a")
    page.wait_for_selector(".shape.proposed", state="detached")
    assert stored(3) == (1, [[1, "human"], [2, "human"], [3, "human"]])
    press(page, "4")
    page.wait_for_selector(".counts [aria-pressed=true]")
    saved(page)
    assert (lab.column("b_line_count", schemas.CORRECTIONS), lab.column("labeller", schemas.RATINGS)) == ([4], [])


def test_the_queues_are_worked_through_by_keys_as_fast_as_they_come(lab, serve, visit, saved):
    page = visit(serve(lab.workspace), "#label")
    page.wait_for_selector("text=0 of 5 done")
    shows(page, lab.clips["cine"])
    press(page, "n n n")
    page.wait_for_selector("text=3 of 5 done")
    saved(page)
    assert lab.column("labeller", schemas.REVIEWS) == ["Dr A"] * 3
    press(page, "q 2")
    page.wait_for_selector("text=0 of 4 done")
    shows(page, lab.clips["cine"])
    press(page, "z l 2 3 z r 1 w x")
    page.wait_for_selector("text=3 of 4 done")
    saved(page)
    ratings = lab.workspace.read(schemas.RATINGS).set_index("clip_id")["b_line_count"].fillna(-1)
    assert ratings.to_dict() == {lab.clips["cine"]: 3, lab.clips["video"]: 10, lab.clips["namesake"]: -1}
    press(page, "u")
    page.wait_for_selector("text=2 of 4 done")
    shows(page, lab.clips["namesake"])
    page.click(".chest [data-zone=R4]")
    page.wait_for_selector(".heading >> text=R4")
    zones = lab.workspace.read(schemas.CLIPS).set_index("clip_id")["site"].dropna()
    assert zones.to_dict() == {lab.clips["cine"]: "L2", lab.clips["video"]: "R1", lab.clips["namesake"]: "R4"}


def test_a_visit_is_named_and_a_refused_count_leaves_the_screen(tmp_path, in_process, serve, visit, saved):
    scan(tmp_path / "export/one", StudyDate="20200101")
    ingest(tmp_path / "export", workspace=tmp_path / "workspace")
    (clip_id,) = (served := serve(tmp_path / "workspace")).clips()
    page = visit(served, "#label?queue=list")
    shows(page, clip_id)
    # The count is given before the page has heard what the visit did to the clip's row.
    held, other_tab, holding = [], [], True

    def after_the_other_tab(route):
        if other_tab:
            served.act("count", other_tab.pop(), [clip_id])
        route.continue_()

    page.route("**/api/count", after_the_other_tab)
    page.route("**/api/clips?*", lambda route: held.append(route) if holding else route.continue_())
    press(page, "v a")
    page.wait_for_selector(".status >> text=Visit called post")
    press(page, "1")
    holding = False
    for route in held:
        route.continue_()
    page.wait_for_selector(".heading >> text=Visit 1 · post")
    saved(page)
    assert page.inner_text(".status") == "Counted 1"
    other_tab.append({"count": 5, "shown": 1})
    press(page, "2")
    page.wait_for_selector("#problem >> text=has changed")
    page.wait_for_selector(".counts [aria-pressed=true] >> text=5")
    press(page, "q 2")
    page.wait_for_selector(".queue >> text=1 of 1 done")
    press(page, "v")
    page.wait_for_selector(".status >> text=The visit is hidden")
    assert not re.search(r"\bpost\b|Visit 1", page.inner_html(".panel"))


def test_a_third_person_settles(lab, serve, visit, saved):
    cine = lab.clips["cine"]
    for name, count, marks in ((HOSTILE, 1, {"lines": [[(300, 100), (300, 400)]]}), ("Dr B", 0, {"no_b_lines": True})):
        mark_frame(cine, 1, labeller=name, workspace=lab.workspace, **marks)
        count_clip(cine, count, labeller=name, workspace=lab.workspace)
    page = visit(serve(lab.workspace), "#label?queue=settle", person="Dr C")
    page.wait_for_selector(f"text='{HOSTILE}: 1 · Dr B: 0'")
    press(page, "1")
    page.wait_for_selector(".shape.rater-0")
    press(page, "h")
    page.wait_for_selector("text=2 of 2 done")
    saved(page)
    assert chosen_labels(lab.workspace).annotations["labeller"].tolist() == ["consensus (Dr C)"]
    assert "consensus (Dr C)" in lab.column("labeller", schemas.RATINGS)
