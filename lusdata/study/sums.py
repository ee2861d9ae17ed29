"""From the counts of clips and zones to each visit's score."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, pairwise, starmap

import pandas as pd

from lusdata.b_line_count import POSITIVE_ZONE_COUNT
from lusdata.labels.zone_counts import ZONE_AT_A_VISIT, clip_of_each_zone
from lusdata.manifests.schemas import Phase
from lusdata.manifests.table import plain_rows, plain_values
from lusdata.study.results import LeftOut, LeftOutReason, VisitScore
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES

_VISIT = ["patient_id", "visit"]
_COUNT = ("b_line_count", "b_line_percent", "confluent")


def visit_scores(rows: pd.DataFrame, zones: Sequence[str], *, by_model: bool) -> tuple[list[VisitScore], list[LeftOut]]:
    """The visits by patient and in the order of time, and the rows of `Counts` that are in none of them."""
    reasons = _reasons_to_leave_out(rows, zones)
    unused = rows[["source_sha256", "patient_id", "zone", "b_line_count"]].assign(reason=reasons)[reasons != ""]
    left_out = [LeftOut(sha256, p, zone, n, LeftOutReason(why)) for sha256, p, zone, n, why in plain_rows(unused)]
    rows = rows.assign(number=rows.groupby(_VISIT, dropna=False).ngroup())
    used = rows[reasons == ""]

    best = clip_of_each_zone(used)
    best = best.assign(place=best["zone"].map({zone: n for n, zone in enumerate(zones)}))
    best = best.sort_values(["number", "place"])
    # Plain lists are far quicker than a table for each visit. A visit's zones are one slice of them.
    ends = best.groupby("number").size().cumsum()
    slices = dict(zip(ends.index.tolist(), starmap(slice, pairwise([0, *ends.tolist()])), strict=True))
    best_zones, best_counts, best_percents, best_confluent = (plain_values(best[name]) for name in ("zone", *_COUNT))
    repeats: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    repeated = used[used.duplicated(["number", "zone"], keep=False)].sort_values("b_line_count", ascending=False)
    for number, zone, b_line_count in plain_rows(repeated[["number", "zone", "b_line_count"]]):
        repeats[number][zone].append(b_line_count)
    by_person = rows.loc[rows["labeller"].notna() & rows["zone"].isin(zones), ["number", "zone", "labeller"]]
    people: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for number, zone, name in plain_rows(by_person if by_model else by_person.drop_duplicates(["number", "labeller"])):
        people[number].append((zone, name))

    firsts = used.assign(n_clips=used.groupby("number")["is_clip"].transform("sum"))
    firsts = firsts.sort_values(["visit_order", "day"]).drop_duplicates("number")
    firsts = firsts.sort_values(["patient_id", "visit_order", "visit"])
    columns = ["number", *_VISIT, "visit_order", "phase", "day", "doubt", "n_clips"]
    visits = []
    for number, patient_id, visit, order, phase, day, doubt, n_clips in plain_rows(firsts[columns]):
        at = slices[number]
        counts, percents = dict(zip(best_zones[at], best_counts[at], strict=True)), best_percents[at]
        complete = len(counts) == len(zones)
        several = repeats.get(number)
        by_people = people.get(number, [])
        visits.append(
            VisitScore(
                patient_id=patient_id,
                visit=visit,
                visit_order=order,
                phase=Phase(phase) if phase in Phase else None,
                day=day,
                score=sum(counts.values()) if complete else None,
                complete=complete,
                counts=counts,
                missing_sites=() if complete else tuple(zone for zone in zones if zone not in counts),
                confluent_sites=tuple(compress(best_zones[at], best_confluent[at])),
                n_clips=n_clips,
                doubt=doubt,
                repeats={zone: tuple(several[zone]) for zone in counts if zone in several} if several else {},
                positive_zones=sum(n >= POSITIVE_ZONE_COUNT for n in counts.values()) if complete else None,
                mean_percent=round(sum(percents) / len(zones), 2) if complete and None not in percents else None,
                corrected_sites=tuple(sorted({zone for zone, _ in by_people}, key=zones.index)) if by_model else (),
                labellers=tuple(sorted({name for _, name in by_people})),
            )
        )
    return visits, left_out


def _reasons_to_leave_out(rows: pd.DataFrame, zones: Sequence[str]) -> "pd.Series[str]":
    """For each row, the first reason that applies, or empty text."""
    has_count = rows["b_line_count"].notna()
    unnamed = rows[has_count & ~rows["blank"] & ~rows["excluded"] & rows["zone"].notna() & rows["visit"].isna()]
    scanned_twice = unnamed.loc[unnamed.duplicated([*ZONE_AT_A_VISIT, "is_still"]), "patient_id"].unique()
    applies = {
        LeftOutReason.EXCLUDED: rows["excluded"],
        LeftOutReason.BLANK: rows["blank"],
        LeftOutReason.NOT_ASSESSABLE: ~has_count,
        LeftOutReason.UNKNOWN_PATIENT: rows["patient_id"].fillna("").eq("") | rows["identity"].isin(UNKNOWN_IDENTITIES),
        LeftOutReason.NO_SITE: rows["zone"].isna(),
        LeftOutReason.OTHER_SITE: ~rows["zone"].isin(zones),
        LeftOutReason.UNKNOWN_VISIT: rows["visit"].isna() & rows["patient_id"].isin(scanned_twice),
    }
    return pd.Series("", rows.index).case_when([(where, reason.value) for reason, where in applies.items()])
