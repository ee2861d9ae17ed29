from datetime import date

import pytest

from lusdata.identity.key import Key
from lusdata.identity.patients import Roster
from lusdata.identity.visit_names import find_phase
from lusdata.ingestion.request import FileProvenance
from lusdata.ingestion.rows import subject_of
from lusdata.sources.clip import Subject


def visits(*clips):
    """Each clip is a visit's name, alone or with the day in March and the hour of a study of its own."""
    subjects = []
    for number, clip in enumerate(clips):
        name, day, hour = (clip, None, None) if isinstance(clip, str) else clip
        when = {"study_date": day and date(2024, 3, day), "study_time_s": hour and hour * 3600}
        header = Subject("H1", study_uid=f"2.25.{number}" if day else "", **when)
        subjects.append(subject_of(f"{number:016}", header, FileProvenance(visit=name)))
    found = Roster(subjects, {}).visits(Key(b"key"))
    return [found[subject.clip_id] for subject in subjects]


@pytest.mark.parametrize(
    "clips",
    [
        ["28/02/2024", "01/03/2024", "2/1/25"],
        ["2/28/2024", "3/1/2024", "1/2/2025"],
        ["02.02.2024", "01.03.2024"],
        ["28-Feb-24", "March 1st, 2024", "2024-04-01 00:00:00", "20240501", "13062024"],
        ["28/02/2024 post", "01/03/2024 pre", "01/03/2024 post"],
        ["2024-03-01 9:00 AM", "2024-03-01 1:30 PM"],
        ["visit 2", "visit 10 pre", "visit 10 post"],
        ["preHD", "postHD"],
        ["baseline", "3 months", "12 months"],
        ["8:00 am", "12:30 pm", "1:15 pm"],
        ["A", "B"],
        ["day -1", "day 0", "day 1"],
        ["0.25h", "0.5h", "90 min", "6h", "24h", "2d", "1 week"],
        ["2024-03-01 9am", "2024-03-01 11 am", "2024-03-01 1pm"],
        ["visit 1 am", "visit 1 pm", "visit 2 am"],
        ["visit-2 pre", "visit-2 post", "visit-3 pre"],
        ["pre-1", "post 1"],
        ["visit 1", ("visit 2", 5, 8), "visit 3"],
        [("pre", 1, 8), ("pre", 29, 8)],
        [("day 1", 1, 8), ("day 1", 1, 12.5)],
        [("pre", 1, None), ("post", 1, None)],
        [("visit 2", 1, 8), ("visit 1", 2, 8)],
    ],
    ids=str,
)
def test_visits_are_put_in_the_order_of_time(clips):
    assert [visit.visit_order for visit in visits(*clips[::-1])] == list(range(len(clips), 0, -1))


@pytest.mark.parametrize(
    "clips",
    [
        ["02/04/2024", "01/03/2024"],
        ["day 9", "week 1"],
        ["March", "April"],
        ["post 1", "pre 2"],
        ["280224", "010324"],
        ["D-1", "D0"],
        ["D-1", "D+1"],
        ["2h before", "1h before"],
        ["6m", "1y"],
        ["28/02", "01/03"],
        ["28 février 2024", "1 mars 2024"],
        [("", 1, None), ("", 1, None)],
    ],
    ids=str,
)
def test_an_order_that_nothing_shows_is_not_made_up(clips):
    found = visits(*clips)
    assert ([visit.visit_order for visit in found], len({visit.visit for visit in found})) == ([None, None], 2)


def test_one_name_joins_a_restarted_study_and_a_video_but_a_video_joins_neither_of_two():
    assert len({visit.visit for visit in visits(("pre", 1, 8), ("pre", 1, 9.5), "pre")}) == 1
    assert len({visit.visit for visit in visits("28/02/2024", "2024-02-28")}) == 1
    assert [visit.visit_order for visit in visits(("pre", 1, 8), ("pre", 29, 8), "pre")] == [1, 2, None]


def test_only_pre_and_post_are_kept_of_a_name():
    found = visits("2024-03-01 Pre-HD", "postdialysis2", "before", "Mrs Preston", "pre or post")
    assert [visit.phase for visit in found] == ["pre", "post", "pre", None, None]


@pytest.mark.parametrize(
    ("text", "phase"),
    [
        *[(text, "pre") for text in ("PRE", "LUS pre", "p12_pre_R1", "Kidney study, before haemodialysis")],
        *[(text, "post") for text in ("post", "20240301_postHD", "p12_post_R1", "R lung post dialysis")],
        *[(text, None) for text in ("Post_Anna_123", "R post", "post transplant", "post-op", "pre and post HD")],
    ],
)
def test_pre_and_post_in_free_text(text, phase):
    assert find_phase([text]) == phase


def test_descriptions_name_a_visit_and_part_two_in_one_study():
    def described(*texts):
        header = {"study_uid": "2.25.1", "study_date": date(2024, 3, 1)}
        subjects = [
            subject_of(f"{number:016}", Subject("H1", descriptions=(text,), **header), FileProvenance())
            for number, text in enumerate(texts)
        ]
        found = Roster(subjects, {}).visits(Key(b"key"))
        return [(found[one.clip_id].phase, found[one.clip_id].visit_order) for one in subjects]

    assert described("post HD", "pre HD") == [("post", 2), ("pre", 1)]
    assert described("Lung ant", "Lung lat", "Lung post") == [(None, 1)] * 3


def test_a_study_for_each_clip_is_one_examination():
    found = visits(*[("", 1, hour) for hour in (10, 10.1, 10.2, 14, 14.1)])
    assert [visit.visit_order for visit in found] == [1, 1, 1, 2, 2]


def test_an_examination_runs_past_midnight_without_a_date_on_its_clips():
    header = {"study_uid": "2.25.1", "study_date": date(2024, 3, 1), "study_time_s": 23.9 * 3600}
    late, early = (
        subject_of(f"{number:016}", Subject("H1", scan_time_s=hour * 3600, **header), FileProvenance())
        for number, hour in enumerate((23.95, 0.05))
    )
    assert len({visit.visit for visit in Roster([late, early], {}).visits(Key(b"key")).values()}) == 1
    assert late.recorded_at_s < early.recorded_at_s


def test_a_files_name_outranks_what_the_whole_study_is_called():
    header = Subject("H1", study_descriptions=("Dialysis study V2 R1",))
    assert [subject_of("0" * 16, header, FileProvenance(guessed_site=zone)).site for zone in ("R2", None)] == [
        "R2",
        "R1",
    ]
