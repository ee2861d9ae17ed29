import json
import re
import shutil
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lusdata
from lusdata.audit.identifiers import Identifiers
from lusdata.audit.manifests import take_snapshot
from lusdata.errors import LusError
from lusdata.manifests.schemas import RATINGS, ZONE_RATINGS
from lusdata.report import page
from lusdata.report.claim import ITEMS
from lusdata.report.job import write_report
from lusdata.simulate.people import ISSUER
from lusdata.spreadsheets import write_rows
from lusdata.study.workspaces import remember_workspace
from lusdata.workspace.workspace import Workspace
from tests.studies import day_of, make_study, real_id, scans
from tests.workspaces import add_clips, append

ZONES = ("R1", "L1")
NAMES = ("Okafor^Adaeze", "Lindqvist^Torsten", "Quispe^Yolanda", "Moreau^Gaspard")
LITRES = np.array([[1.2, 3.1], [2.0, 0.8], [2.6, 2.9], [3.5, 1.7]])
"""By patient and treatment."""
HOSTILE = "=<img src=x onerror=alert(1)> {{ 7*7 }} $a^$ 肺"
OPTIONS = {"protocol": ZONES, "clinical": "clinical.csv"}


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """Four patients who were only predicted, at two treatments each. The last clip cannot be assessed."""
    clips, root = scans(4, 2, ZONES), tmp_path_factory.mktemp("report") / "study"
    for number, clip in enumerate(clips):
        clip |= {
            "name": NAMES[number // 8],
            "sex": "FMFF"[number // 8],
            "birth_date": date(1930 + 10 * (number // 8), 3, 3),
        }
    clips[-1]["b_line_count"] = None
    make_study(root, clips)
    rows = [
        [real_id(patient), NAMES[patient], day_of(treatment), litres, 70 + litres, "yes" if litres > 2.5 else "no"]
        for (patient, treatment), litres in np.ndenumerate(LITRES)
    ]
    headings = ["MRN", "Name", "Date", "UF volume (L)", "Weight (kg) by Quispe", "Cramps"]
    write_rows(root / "clinical.csv", headings, rows[1:])
    counts = [
        [clip["real_id"], clip["study_date"], clip["phase"], clip["site"], min(10, (clip["b_line_count"] or 0) + n % 2)]
        for n, clip in enumerate(clips)
    ]
    write_rows(root / "counts.csv", ["Patient", "Date", "Visit", "Zone", "B-lines"], counts)
    return root, np.array([clip["b_line_count"] for clip in clips], float).reshape(8, 2, len(ZONES))


@pytest.fixture
def counts(given, tmp_path, monkeypatch):
    """In a copy of that workspace. It gives the model's counts by treatment, phase and zone."""
    monkeypatch.chdir(shutil.copytree(given[0], tmp_path / "study"))
    return given[1]


@pytest.fixture
def _undrawn(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(page, "_svg", lambda plot: b"<svg/>")


undrawn = pytest.mark.usefixtures("_undrawn")


def table(report, name):
    (path,) = (path for path in report.tables if re.fullmatch(rf"\w+?_\d+_{name}", path.stem))
    return pd.read_csv(path, index_col=0, dtype=str, keep_default_na=False)


def text_of(report):
    return re.sub(r"base64,[^\"]+", "", report.page.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def whole(given, tmp_path_factory):
    """The report of a study with two raters, whose names must not be shown as they are."""
    root = shutil.copytree(given[0], tmp_path_factory.mktemp("whole") / "study")
    for labeller, kind in (("Torsten Lindqvist", "human"), (HOSTILE, "model")):
        lusdata.import_labels(root / "counts.csv", workspace=root, labeller=labeller, kind=kind)
    return write_report(
        workspace=root, out=root / "report", protocol=ZONES, clinical=root / "clinical.csv", against="uf"
    )


def test_the_change_and_its_correlation_are_those_of_the_counts(whole, given):
    both = np.where(np.isnan(given[1]).any(axis=1, keepdims=True), 0, given[1]).sum(axis=2)
    change, found = both[:, 1] - both[:, 0], table(whole, "change")
    means = found.loc[["Sum before", "Sum after", "Change"], "Automatic"].astype(float)
    assert means.tolist() == pytest.approx([*both.mean(axis=0), change.mean()])
    assert float(found.loc["Change", "Automatic, all zones seen"]) == pytest.approx(change[:-1].mean())
    assert float(found.loc["Change", "Automatic: 95% CI from"]) < change.mean()
    against, litres = table(whole, "against").loc["Automatic"], LITRES.ravel()[1:]
    assert (against["Treatments"], against["Patients"]) == ("7", "4")
    assert float(against["Spearman's rho"]) == pytest.approx(stats.spearmanr(litres, change[1:]).statistic)
    assert float(against["Slope"]) == pytest.approx(stats.linregress(litres, change[1:]).slope)


def test_the_cohort_the_flow_and_agreement_add_up(whole):
    cohort = table(whole, "cohort")["All"]
    assert cohort[["Number", "Female", "Visits", "Clips"]].tolist() == ["4", "3 (75%)", "16", "32"]
    assert cohort["Age in years, median (IQR)"] == "80 (72 to 86)"  # Of 89 for 95, 85, 75 and 65.
    flow = table(whole, "flow_scores")
    assert flow.loc["kept", "number"].tolist() == ["32", "32", "16", "8", "7"]
    assert flow.loc["left out", "unit"].tolist() == ["clip", "treatment"]
    pair = next(
        one for one in lusdata.label_agreement(workspace=whole.workspace) if one.other_labeller == "predictions"
    )
    icc = table(whole, "agreement").loc["ICC(2,1)"]
    assert icc.iloc[:4].astype(float).tolist() == [pair.icc, *pair.intervals["icc"], pair.by_visit.icc]


def test_no_file_holds_an_identifier_or_a_pseudonym(whole):
    identifiers = Identifiers(take_snapshot(Workspace(whole.workspace))[0])
    assert identifiers.find((whole.workspace / "clinical.csv").read_text(encoding="utf-8"))
    texts = [text_of(whole), *(path.read_text(encoding="utf-8") for path in (*whole.tables, *whole.figures))]
    assert len(texts) == len(list(whole.page.parent.iterdir()))
    assert [found for text in texts if (found := identifiers.find(text, free_text=True))] == []
    assert not re.search(r"\b[CPV][0-9a-f]{12}|\d{4}-\d\d-\d\d", "".join(texts))
    assert set(whole.withheld) == {"Torsten Lindqvist", "Weight (kg) by Quispe"}
    assert whole.withheld["Torsten Lindqvist"] in texts[0]


def test_in_a_browser_it_loads_nothing_and_a_name_stays_text(whole):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    requests, complaints = [], []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(whole.page.as_uri())
        cautions = tab.inner_text(".cautions")
        assert "not clinically validated" in cautions
        assert re.search(f"Model-labelled.*{re.escape(HOSTILE)}", cautions)
        widths = tab.locator("img").evaluate_all("all => all.map(img => img.naturalWidth)")
        assert (len(widths), min(widths) > 300) == (len(whole.figures), True)
        links = tab.locator("figcaption a").evaluate_all("all => all.map(a => a.href)")
        assert set(links) == {path.as_uri() for path in (*whole.tables, *whole.figures)}
    assert ([url for url in requests if not url.startswith("data:")], complaints) == ([whole.page.as_uri()], [])
    assert any(HOSTILE[:30] in "".join(ElementTree.parse(path).getroot().itertext()) for path in whole.figures)


def test_the_checklist_answers_only_what_the_page_has(whole):
    claim = table(whole, "claim").drop(list(ITEMS))
    assert claim.index.tolist() == [str(number) for number in range(1, 45)]
    statuses = claim.loc[["11", "18", "20", "33", "37", "44"], "Status"].tolist()
    assert statuses == ["Answered", "In part", "No training", "For the authors", "Answered", "For the authors"]
    (agreement,) = (path for path in whole.tables if path.stem.endswith("_agreement"))
    assert claim.loc["37", "Where"] == f"Table {agreement.stem.split('_')[1]}."


@undrawn
def test_predictions_alone_are_found_beside_their_workspace(counts, lus, monkeypatch):
    monkeypatch.chdir("..")
    shutil.move("study/predictions", "first_look")
    remember_workspace(
        Path("first_look").absolute(), Workspace(Path("study").rename("first_look-workspace").absolute())
    )
    lusdata.score_visits("first_look", protocol=ZONES)
    result = lus("report")
    assert "`lus labels import COUNTS.xlsx --labeller NAME --kind human -w " in result.out
    report = json.loads(lus("report", "--json", "-w", "first_look-workspace").out)
    assert report["sections"] == ["Cohort", "B-line scores", "Before and after", "Methods", "CLAIM checklist"]
    assert "Visits with all 2 zones,15 (94%)" in Path(report["tables"][2]).read_text(encoding="utf-8")

    shutil.copytree("first_look", "second_look")
    assert "several folders" in lus("report").err
    assert lus("report", "first_look").code == 0


@undrawn
def test_a_clinicians_sheet_alone_is_enough(counts):
    shutil.rmtree("predictions")
    lusdata.import_labels("counts.csv", labeller="Dr A", kind="human")
    report = write_report(**OPTIONS, against="UF volume (L)")
    assert table(report, "against").index.tolist() == ["Dr A"]
    assert not re.search("odel-labelled|built-in network", text_of(report))

    clip_id = Workspace.open().read(ZONE_RATINGS)["clip_id"][0]
    append(Workspace.open(), RATINGS, [{"clip_id": clip_id, "labeller": "Dr A", "labeller_kind": "model"}])
    report = write_report(protocol=ZONES)
    assert re.match("Some of the work of .Dr A. is model-labelled", report.cautions[-1])
    assert "Before and after" in report.sections


@undrawn
def test_a_stray_count_does_not_displace_the_real_comparison_and_no_zone_is_overcounted(counts):
    header, first, *rows = Path("counts.csv").read_text(encoding="utf-8-sig").splitlines()
    Path("one.csv").write_text(f"{header}\n{rows[0]}\n")
    Path("counts.csv").write_text("\n".join([header, f"{first.rpartition(',')[0]},n/a", *rows]))
    lusdata.import_labels("one.csv", labeller="Dr A", kind="human")
    lusdata.import_labels("counts.csv", labeller="Dr B", kind="human")
    report = write_report(protocol=ZONES)
    assert table(report, "agreement").loc["Counted by both"].iloc[0] == "30"
    assert len(table(report, "agreement_of_others")) == 2
    assert sum("bland_altman" in path.name for path in report.figures) == 1
    assert "counted 31 chest zones and found 1 chest zone not assessable" in text_of(report)
    assert "Over 8 treatments (1 with a zone missing)" in str(report)
    assert lusdata.score_visits("predictions").sites == ZONES


@undrawn
@pytest.mark.parametrize(("ingested", "sign"), [(True, {"scanner": "Simulated Cart 1"}), (False, {"issuer": ISSUER})])
def test_simulated_scans_are_called_so_also_in_a_copy_without_private(tmp_path, ingested, sign):
    workspace = make_study(tmp_path / "study", [clip | sign for clip in scans(1, 1, ZONES)], ingested=ingested)
    if ingested:
        shutil.rmtree(workspace.private)
    report = write_report(workspace=workspace, out=tmp_path / "report")
    assert report.cautions[1].startswith("The scans are simulated")


def test_a_column_of_categories_gives_the_change_in_each(counts, monkeypatch):
    draw = page._svg
    monkeypatch.setattr(page, "_svg", lambda plot: draw(plot) if plot.name == "change_against" else b"")
    report = write_report(**OPTIONS, against="cramps")
    change = np.nansum(counts[:, 1] - counts[:, 0], axis=1)
    assert float(table(report, "against").loc["yes", "Mean change"]) == pytest.approx(
        change[LITRES.ravel() > 2.5].mean()
    )
    assert ">yes<" in report.figures[-1].read_text(encoding="utf-8")


@undrawn
def test_a_new_report_replaces_the_old_one_alone_and_is_on_record(counts):
    first = write_report(**OPTIONS, against="uf")
    Path("report/table_1_mine.csv").write_text("mine")
    second = write_report(protocol=["R1"])
    assert "leave out 15 counts of other zones" in second.cautions[-1]
    assert len(second.figures) < len(first.figures)
    assert set(Path("report").iterdir()) == {
        second.page,
        *second.tables,
        *second.figures,
        Path("report/table_1_mine.csv"),
    }
    exports = lusdata.forget_patients([real_id(0)]).affected.exports
    assert [Path(export.path).name for export in exports if export.kind == "report"] == ["report"]
    assert "Patients who were erased" in text_of(third := write_report())
    assert table(third, "cohort").loc["Number", "All"] == "3"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "uf"}, "no clinical table"),
        (OPTIONS | {"against": "potassium"}, r"no column 'potassium'. Name one of 'UF volume \(L\)'"),
        (OPTIONS | {"against": "name"}, "is left behind"),
        ({"model": "best"}, "no finished detector called 'best'"),
        ({"predictions": "private"}, "holds no predictions"),
        ({"out": "frames/report"}, "among the workspace's own files"),
        ({"out": "study.html"}, "is a file's name"),
        ({"out": "theirs"}, "not a report of lus"),
    ],
)
def test_a_wrong_call_writes_nothing(counts, options, message):
    Path("theirs").mkdir()
    Path("theirs/report.html").write_text("mine")
    with pytest.raises(LusError, match=message):
        write_report(**options)
    assert [path.read_text() for path in Path().rglob("*.html")] == ["mine"]


@undrawn
def test_the_data_sets_flow_names_each_clip_that_is_left_out(tmp_path):
    black = {"frames": [np.zeros((480, 616), np.uint8)]}
    clips = [{"patient_id": "P1"}, {"patient_id": "P1", "mode": "m_mode"}, {"patient_id": "P2", "excluded": True}]
    workspace, _ = add_clips(tmp_path / "study", [clip | black for clip in clips])
    report = write_report(workspace=workspace, out=tmp_path / "report")
    flow = table(report, "flow_data_set")
    assert flow["number"].tolist() == ["3", "3", "1", "1", "1"]
    assert flow.loc["left out", "description"].tolist() == [
        "excluded by a steward",
        "in Doppler, M-mode or another mode",
    ]
    assert report.sections == ("Cohort", "Methods", "CLAIM checklist")
