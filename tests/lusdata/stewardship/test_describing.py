import pandas as pd
import pytest

from lusdata.errors import LusError
from lusdata.stewardship.describing import describe_clips, write_clip_template
from tests.exports import all_text, clip_of


def test_a_filled_template_gives_visits_and_sites(ws, export):
    path = write_clip_template(workspace=ws)
    assert describe_clips(path, workspace=ws) == 0
    rows = pd.read_csv(path, dtype=str)
    for name, values in {"b1": ["post, with Bodufe", "left 2"], "b2": ["pre, with Bodufe", "r1"]}.items():
        rows.loc[rows["file"].str.endswith(name), ["visit", "site"]] = values
    rows.to_csv(path, sep=";", index=False)
    assert describe_clips(path, workspace=ws) == 2
    clips = [clip_of(ws, export / "Bodufe" / name) for name in ("b1", "b2")]
    assert [(clip["site"], clip["visit_order"]) for clip in clips] == [("L2", 2), ("R1", 1)]
    assert "Bodufe" not in all_text(ws, private=False)
    with pytest.raises(LusError, match="already there"):
        write_clip_template(workspace=ws)


def test_wrong_rows_are_named(ws, tmp_path):
    (tmp_path / "sites.csv").write_text("file,site\nb1,Bodufe\nb9,L1\nb2,L1\nb2,L2\n")
    with pytest.raises(LusError, match=r"(?s)line 2: .* not a chest zone.*line 3: No clip.*line 5: An earlier line"):
        describe_clips(tmp_path / "sites.csv", workspace=ws)
