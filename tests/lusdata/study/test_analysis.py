import json
import shutil
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

import lusdata
from lusdata.errors import LusError
from lusdata.study.score import compute_scores
from tests.studies import make_study, scans

ZONES = "R1,L1"
BEDSIDE = "Patient,Date,Visit,R1,L1\n70420,2026-03-02,pre,4,>10\n70420,2026-03-02,post,1,2\n"


def of(scores, clip):
    return [one for one in scores.treatments if one.patient_id == clip["patient_id"]]


def rate(text, labeller):
    Path("counts.csv").write_text(text)
    lusdata.import_labels("counts.csv", labeller=labeller)


def test_the_change_is_over_the_zones_that_both_visits_have(dialysis):
    scores = lusdata.score_visits("predictions", protocol=ZONES)
    whole, part = of(scores, dialysis[-1])
    assert (whole.pre_score, whole.post_score, whole.change, whole.complete) == (17, 8, -9, True)
    assert (whole.pre_positive_zones, whole.pre_mean_percent, whole.day) == (2, 85, 0)
    assert (part.pre_score, part.post_score, part.change, part.paired_zones, part.complete) == (5, None, -1, 1, False)
    assert (part.post_positive_zones, part.post_mean_percent, part.treatment, part.day) == (None, None, 2, 14)
    assert pd.read_csv(scores.analysis)["change"].tolist() == [one.change for one in scores.treatments]


@pytest.mark.parametrize(("pre_hour", "post_hour", "changes"), [(22, 2, [-3]), (8, 13, [None, None])])
def test_a_treatment_may_run_past_midnight_but_not_for_more_than_a_day(tmp_path, pre_hour, post_hour, changes):
    pre, post = scans(1, 1, ["R1"])
    pre |= {"b_line_count": 5, "study_time_s": 3600.0 * pre_hour}
    post |= {"b_line_count": 2, "study_time_s": 3600.0 * post_hour, "study_date": pre["study_date"] + timedelta(1)}
    scores = compute_scores(workspace=make_study(tmp_path / "study", [pre, post]), protocol="R1")
    assert [one.change for one in scores.treatments] == changes


def test_visits_are_paired_only_once_they_are_called_pre_and_post(tmp_path, lus):
    clips = [clip | {"phase": None} for clip in scans(1, 1, ["R1"])]
    root = make_study(tmp_path / "study", clips).root
    assert "lus clips assign --pre-post" in lus("score", "-w", root, "--protocol", "R1").out
    lusdata.assign_by_time(pre_post=True, workspace=root)
    (treatment,) = json.loads(lus("score", "-w", root, "--protocol", "R1", "--json").out)["treatments"]
    assert treatment["change"] == clips[1]["b_line_count"] - clips[0]["b_line_count"]


def test_a_clinicians_counts_are_summed_apart_from_the_models(dialysis, lus):
    before = compute_scores("predictions", protocol=ZONES)
    rate(BEDSIDE, "Dr A")
    assert compute_scores("predictions", protocol=ZONES) == before
    assert "the counts of Dr A" in lus("score", "--protocol", ZONES).out
    assert pd.read_csv("scores/scores.csv")[["score", "positive_zones"]].to_numpy().tolist() == [[14, 2], [3, 0]]
    assert pd.read_csv("scores/analysis.csv")["change"].tolist() == [-11]
    assert "Counted: 4 zones by Dr A" in lus("status").out
    with pytest.raises(LusError, match="either the model's counts or a clinician's"):
        lusdata.score_visits("predictions", labeller="Dr A")
    with pytest.raises(LusError, match="holds other counts"):
        lusdata.score_visits(out="predictions")


def test_raters_may_share_the_work_but_lus_does_not_choose_between_them(dialysis):
    def sums(**options):
        return [visit.score for visit in compute_scores(protocol=ZONES, **options).visits]

    rate(BEDSIDE, "Dr A")
    rate(BEDSIDE.replace("03-02", "03-16"), "Dr B")
    assert sums() == [14, 3, 14, 3]
    rate("Patient,Date,Visit,R1,L1\n70420,2026-03-02,pre,n/a,\n", "Dr B")
    with pytest.raises(LusError, match="Dr A and Dr B differ on 1 zone"):
        sums()
    assert (sums(labeller="dr a"), sums(labeller=["Dr B", "Dr A"])) == ([14, 3], [None, 3, 14, 3])
    rate("Patient,Date,Visit,R1,L1\n70420,2026-03-02,pre,2,\n", "consensus")
    assert sums() == [12, 3, 14, 3]
    with pytest.raises(LusError, match="Nobody called 'Dr C'"):
        sums(labeller="Dr C")


def test_a_models_table_is_not_passed_off_as_a_clinicians(dialysis, caplog):
    rate(BEDSIDE, "other model")
    assert (compute_scores().labellers, "are model-rated" in caplog.text) == (("other model",), True)
    rate(BEDSIDE.replace(",4,", ",5,"), "Dr A")
    assert compute_scores().labellers == ("Dr A",)


def test_what_is_ruled_on_after_the_prediction_is_followed(tmp_path):
    clips = [clip | {"site": None} for clip in scans(2, 1, ["R1"])]
    clips[1]["excluded"] = True
    workspace = make_study(tmp_path / "study", clips, ingested=True)
    (tmp_path / "zones.csv").write_text("clip_id,zone\n" + "".join(f"{clip['clip_id']},R1\n" for clip in clips))
    lusdata.describe_clips(tmp_path / "zones.csv", workspace=workspace)
    scores = compute_scores(workspace.root / "predictions", protocol="R1")
    assert ([visit.complete for visit in scores.visits], [one.reason for one in scores.left_out]) == (
        [True] * 3,
        ["excluded"],
    )


def test_a_forgotten_patient_leaves_every_table_and_copies_are_named(dialysis, tmp_path):
    rate(BEDSIDE, "Dr A")
    lusdata.correct_count(1, clip=dialysis[0]["clip_id"], labeller="Dr A")
    copy = shutil.copytree("predictions", tmp_path / "far/copy")
    for folder, out in (("predictions", None), (None, None), ("predictions", tmp_path / "paper"), (copy, None)):
        lusdata.score_visits(folder, protocol=ZONES, out=out)
    named = {Path(export.path) for export in lusdata.forget_patients("0070420").affected.exports}
    assert {tmp_path / "paper/scores.csv", tmp_path / "paper/analysis.csv", copy / "analysis.csv"} <= named
    tables = [*Path("scores").glob("*.csv"), *Path("predictions").glob("*.csv")]
    assert [dialysis[0]["patient_id"] in path.read_text() for path in tables] == [False] * 4
    assert lusdata.workspace_status().corrections == 0


def test_a_users_own_file_called_analysis_is_never_lost(dialysis):
    Path("predictions/analysis.csv").write_text("mine")
    with pytest.raises(LusError, match="is not from lus"):
        lusdata.score_visits("predictions")
    lusdata.assign_by_time("L1,R1", overwrite=True)
    assert Path("predictions/analysis.csv").read_text() == "mine"


def test_the_order_of_scanning_is_the_protocol_but_not_that_of_a_short_visit(tmp_path, lus):
    clips = [clip | {"site": None} for clip in scans(1, 1, ["R1", "R2", "L1"])][:-1]
    root = make_study(tmp_path / "study", clips).root
    lusdata.assign_by_time("R1,R2,L1", workspace=root)
    shown = lus("score", "-w", root).out
    assert "The zones are this study's: R1 R2 L1" in shown
    assert ("`lus clips template" in shown, "--patient-pattern" in shown, "Or go on" in shown) == (True, False, True)
    lusdata.assign_by_time("R1,R2", workspace=root)
    whole, short = compute_scores(workspace=root).visits
    assert (whole.score, short.missing_sites) == (sum(clip["b_line_count"] for clip in clips[:3]), ("L1",))
    assert "Next: `lus score" in lus("clips", "describe", lusdata.write_clip_template(workspace=root), "-w", root).out


def test_the_usual_zones_keep_their_columns_in_whatever_order_they_are_scanned(tmp_path):
    root = make_study(tmp_path / "study", [clip | {"site": None} for clip in scans(1, 1)]).root
    lusdata.assign_by_time("R1-R4,L1-L4", workspace=root)
    assert compute_scores(workspace=root).sites[0] == "L1"


def test_a_protocol_is_named_once_for_the_model_a_table_and_its_rater(dialysis, lus):
    lusdata.score_visits("predictions", protocol=ZONES)
    rate(BEDSIDE.replace("R1,L1", "Zone 1,Zone 2"), "Dr A")
    assert [visit.counts for visit in compute_scores().visits] == [{"R1": 4, "L1": 10}, {"R1": 1, "L1": 2}]
    assert "`lus score` sums the clinicians'" in lus("score", "predictions").out
    assert pd.read_csv("predictions/scores.csv")["complete"].sum() == 7
    assert "`lus score` sums the raters" in lusdata.workspace_status().next_step
    Path("data_manifests/protocol.json").write_text("5")
    with pytest.raises(LusError, match="No protocol can be read"):
        compute_scores()
