"""Importing a clinician's table: each count goes to its patient, visit and zone, or is listed with a cause."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lusdata.advice import Advice, Command
from lusdata.errors import LusError
from lusdata.identity.known import known_clips
from lusdata.identity.study_protocol import remember_protocol, stated_protocol
from lusdata.identity.treatments import Scans
from lusdata.identity.zones import DEFAULT_PROTOCOL, PROTOCOLS, parse_zone, zone_protocol
from lusdata.labels.count_tables.entries import EXAMPLE, CountTable, Entry, Listing, read_table
from lusdata.labels.count_tables.matching import NoMatchError, Study
from lusdata.labels.labellers import UNNAMED, Attribution, checked_name, overwrite_error, stated_kind
from lusdata.labels.names import UnmatchedError
from lusdata.labels.outcome import ImportResult, Problems
from lusdata.labels.typed_counts import TypedCount, UnreadableCountError, read_count
from lusdata.manifests.schemas import ZONE_RATINGS, LabellerKind
from lusdata.manifests.table import plain_rows
from lusdata.spreadsheets import Sheet
from lusdata.wording import count
from lusdata.workspace.workspace import Workspace

_Key = tuple[Scans, str, str]
"""A visit, a zone of the protocol, and a rater."""


class _ZoneRating(NamedTuple):
    clip_id: str
    zone: str
    kind: LabellerKind
    value: TypedCount


class _Zones:
    """The zones that a table's names and the clips' names stand for."""

    def __init__(
        self,
        in_table: set[str],
        of_clips: set[str],
        protocol: int | str | list[str] | None,
        stated: int | list[str] | None,
    ) -> None:
        """`protocol` was named for this table, and `stated` earlier for the study."""
        self.spelling = {name: zone for name in in_table if (zone := parse_zone(name))}
        typed = set(self.spelling.values())
        if protocol is None and (typed <= of_clips or not of_clips):
            self._zones, self.note = {}, ""
            return
        if protocol is None and stated:
            with suppress(LusError):
                if len(zone_protocol(stated).read(typed | of_clips).zones) == len(typed | of_clips):
                    protocol = stated
        if protocol is None:
            protocol = len(typed) if len(typed) in PROTOCOLS and len(typed) >= len(of_clips) else DEFAULT_PROTOCOL
        from_table, from_clips = (zone_protocol(protocol).read(sorted(names)) for names in (typed, of_clips))
        self._zones = from_clips.zones | from_table.zones
        self.note = " ".join(dict.fromkeys(filter(None, (from_table.note, from_clips.note))))
        if self.note:
            self.note = f"By the protocol {','.join(protocol) if isinstance(protocol, list) else protocol}: {self.note}"

    def in_protocol(self, spelling: str) -> str:
        return self._zones.get(spelling, spelling)


def import_counts(
    path: Path,
    sheets: Sequence[Sheet],
    workspace: Workspace,
    problems: Problems,
    *,
    labeller: str | None,
    kind: str | None,
    replace: bool,
    protocol: int | str | None,
) -> ImportResult:
    """The part of `import_labels` that reads a table of counts."""
    problems.table_advice = Advice(
        "{} shows each clip's patient, date, visit and zone.\n{}", Command.CLIPS_TEMPLATE, EXAMPLE
    )
    with workspace.change() as change:
        clips = known_clips(workspace)
        study = Study(workspace, clips)
        table = read_table(sheets, study.how_many_known)
        in_table, of_clips = {entry.zone for entry in table.entries}, set(clips["zone"].dropna().unique())
        zones = _Zones(in_table, of_clips, protocol, stated_protocol(workspace))
        stored = _stored(workspace, study, zones)
        attribution = Attribution(labeller, kind, ((key[2], rating.kind) for key, rating in stored.items()))
        values, blank = _values(table.entries, study, zones, attribution, problems)
        skipped = problems.skip_or_raise(workspace, anything_left=bool(values))
        # A sheet often lists every visit and rates some, so only a stated correction takes a rating back.
        withdrawn = (blank & stored.keys()) - values.keys() if replace else set()
        if not values and not withdrawn:
            raise LusError(f"{path} holds no counts.", "{}", EXAMPLE)
        new, no_clip = _with_clips(values, zones, attribution, stored, clip_zones=clips["zone"].value_counts().index)
        replaced = Counter(key[2] for key, one in new.items() if stored.get(key, one).value != one.value)
        if replaced[UNNAMED] and not replace and labeller is None:
            raise overwrite_error(UNNAMED, replaced[UNNAMED], "zones")
        kept = [(*one[:3], key[2], *one.value) for key, one in (stored | new).items() if key not in withdrawn]
        rows = pd.DataFrame(kept, columns=["clip_id", "zone", "labeller_kind", "labeller", *TypedCount._fields])
        change.write(ZONE_RATINGS, rows.assign(assessable=rows["b_line_count"].notna()))
        changed = change.commit(f"imported {len(new):,} counts of zones")
        remember_protocol(workspace, protocol)
    visits = {scans for scans, _, _ in new}
    notes = (
        f"They are of {count(len(visits), 'visit')} of {count(len({one.patient_id for one in visits}), 'patient')}.",
        zones.note,
        _how_read(table.entries),
        f"Not read: {', '.join(dict.fromkeys(table.unread))}." if table.unread else "",
        *no_clip.sentences(),
        *_wrong_totals(table).sentences(),
    )
    return ImportResult(
        "counts",
        changed,
        tuple(sorted((name, kind.value) for name, kind in {(key[2], one.kind) for key, one in new.items()})),
        ratings=len(new),
        not_assessable=sum(one.value.b_line_count is None for one in new.values()),
        replaced=replaced.total() + len(withdrawn),
        notes=tuple(filter(None, notes)),
        skipped=skipped,
    )


def _stored(workspace: Workspace, study: Study, zones: _Zones) -> dict[_Key, _ZoneRating]:
    """The stored ratings, by the visits that their clips belong to now."""
    scans_of = {clip_id: scans for scans in study.with_clips() for clip_id, _ in scans.clips}
    stored = {}
    kinds = {kind.value: kind for kind in LabellerKind}
    rows = workspace.read(ZONE_RATINGS, ["clip_id", "zone", "labeller", "labeller_kind", *TypedCount._fields])
    for clip_id, zone, name, kind, *value in plain_rows(rows):
        scans = scans_of.get(clip_id) or scans_of.setdefault(clip_id, Scans("", "", None, None, None, None, ()))
        stored[scans, zones.in_protocol(zone), name] = _ZoneRating(clip_id, zone, kinds[kind], TypedCount._make(value))
    return stored


def _values(
    entries: Sequence[Entry], study: Study, zones: _Zones, attribution: Attribution, problems: Problems
) -> tuple[dict[_Key, tuple[Entry, TypedCount]], set[_Key]]:
    """The counts that can be stored, and the cells that are empty. `problems` gets all the others."""
    matches = study.match(dict.fromkeys(entry.visit for entry in entries), {one.visit for one in entries if one.cell})
    stated = {entry.rater for entry in entries if entry.rater and attribution.labeller is None}
    first_seen = dict.fromkeys(entry.rater or "" for entry in entries)
    names = {rater: attribution.name_for(checked_name(rater) if rater in stated else "") for rater in first_seen}
    values: dict[_Key, tuple[Entry, TypedCount]] = {}
    blank, contested = set(), set()
    unreadable, unmatched, doubled = Listing(), Listing(), Listing()
    for entry in entries:
        scans, zone = matches[entry.visit], zones.spelling.get(entry.zone)
        try:
            value = read_count(entry.cell, as_percent=entry.as_percent)
        except UnreadableCountError as error:
            unreadable[f"{error}{f' ({entry.zone})' if entry.zone else ''}"].append(entry.place)
            if isinstance(scans, NoMatchError):
                unmatched[str(scans)].append(entry.place)
            continue
        if isinstance(scans, NoMatchError):
            cause = str(scans)
        elif not zone:
            cause = f"{entry.zone!r} is not a chest zone" if entry.zone else "it names no zone"
        elif entry.rater is None and attribution.labeller is None:
            cause = "it names no rater, though other rows name several"
        else:
            cause, key = "", (scans, zones.in_protocol(zone), names[entry.rater or ""])
            if value is None:
                blank.add(key)
            elif (first := values.setdefault(key, (entry, value)))[1] != value:
                contested.add(key)
                cause_of_two = "two counts of one zone at one visit; tell them apart by a `Visit` or `Rater` column"
                doubled[f"{cause_of_two} (patient {entry.visit.patient})"] += first[0].place, entry.place
        if cause and value:
            unmatched[cause].append(entry.place)
    problems.unskippable += unreadable.sentences()
    problems.impossible += doubled.sentences()
    for where, cause in unmatched.lines():
        problems.add_unmatched(where, UnmatchedError(cause))
    return {key: value for key, value in values.items() if key not in contested}, blank - contested


def _with_clips(
    values: dict[_Key, tuple[Entry, TypedCount]],
    zones: _Zones,
    attribution: Attribution,
    stored: dict[_Key, _ZoneRating],
    clip_zones: Iterable[str],
) -> tuple[dict[_Key, _ZoneRating], Listing]:
    """Each rating with a clip of its zone, and the rows whose zone has none. A count at the bedside needs no clip.

    `clip_zones` has the clips' names for zones, the commonest first. A zone is stored as its clips name it.
    """
    spellings = {zones.in_protocol(zone): zone for zone in reversed(list(clip_zones))}
    kinds = {name: stated_kind(name) for name in {key[2] for key in values}}
    clips: dict[Scans, dict[str, tuple[str, str]]] = {}
    new, no_clip, kind_for = {}, Listing(), cache(attribution.kind_for)
    for key, (entry, value) in values.items():
        scans, zone, name = key
        if scans not in clips:
            clips[scans] = {zones.in_protocol(site): (clip_id, site) for clip_id, site in reversed(scans.clips) if site}
        if zone not in clips[scans]:
            lacking = f"no clip of that visit is of {zone}" if clips[scans] else "no clip of that visit has a zone yet"
            no_clip[f"kept, though {lacking}"].append(entry.place)
        clip_id, spelling = clips[scans].get(zone) or (scans.clips[0][0], spellings.get(zone, zone))
        known = old.kind if (old := stored.get(key)) and old.value == value else None
        new[key] = _ZoneRating(clip_id, spelling, kind_for(name, kinds[name] or known), value)
    return new, no_clip


def _how_read(entries: Sequence[Entry]) -> str:
    """A sentence that says how the cells other than plain numbers were read."""
    readings = {}
    for cell, as_percent in dict.fromkeys((entry.cell, entry.as_percent) for entry in entries):
        if cell and not cell.isdecimal() and not cell.endswith("%"):
            value = read_count(cell, as_percent=as_percent)
            meaning = "nothing" if not value else "not assessable" if value.b_line_count is None else value.b_line_count
            readings[cell.casefold()] = f"`{cell}` as {meaning}"
        elif cell.endswith("%") or (cell and as_percent):
            readings["%"] = "each 10% as 1"
    return f"Read {', '.join(readings.values())}." if readings else ""


def _wrong_totals(table: CountTable) -> Listing:
    """A total is never stored, but one that differs from its row's plain numbers may show a slip."""
    wrong = Listing()
    for place, entries in groupby(table.entries if table.totals else (), lambda entry: entry.place):
        cells = [table.totals.get(place, ""), *(entry.cell or "0" for entry in entries if not entry.as_percent)]
        if len(cells) > 1 and all(cell.isdecimal() and len(cell) < 9 for cell in cells):
            total, *counts = map(int, cells)
            if total != sum(counts):
                wrong["the total is not the sum of the zones, which are what is kept"].append(place)
    return wrong
