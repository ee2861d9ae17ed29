"""The counts that `lus score` sums: a model's, with people's corrections, or clinicians'."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lusdata.advice import Command, Option, Placeholder
from lusdata.errors import LusError
from lusdata.identity.known import Known
from lusdata.identity.zones import ZoneProtocol, parse_zone
from lusdata.labels.agreement import reference_first
from lusdata.labels.zone_counts import ZONE_AT_A_VISIT, clip_of_each_zone, zone_counts
from lusdata.manifests.predictions import CLIPS_FILE, OLD_SCORING_VERSION
from lusdata.manifests.schemas import CORRECTIONS, LabellerKind
from lusdata.manifests.table import plain_rows
from lusdata.study.results import Corrected
from lusdata.wording import count
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.labels import is_consensus
from lusdata.workspace.workspace import Workspace

_NEEDED = ("patient_id", "visit", "site", "b_line_count")
_TYPES = {
    **dict.fromkeys(("clip_id", "source_sha256", "patient_id", "identity", "doubt"), pa.string()),
    **dict.fromkeys(("visit", "phase", "site"), pa.string()),
    **dict.fromkeys(("visit_order", "day", "n_frames", "scoring_version", "key_frame_index"), pa.int32()),
    "b_line_count": pa.int32(),
    "b_line_percent": pa.float64(),
    "confluent": pa.bool_(),
    "blank": pa.bool_(),
}
_PATIENT_AND_VISIT = ["patient_id", "identity", "doubt", "visit", "visit_order", "phase", "day", "time_s", "visit_name"]
_COUNT = ["b_line_count", "b_line_percent", "confluent"]
_VISIT = ["patient_id", "visit"]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counts:
    rows: pd.DataFrame
    """One for each clip, or for each zone that a person has counted as a whole.

    Columns: `patient_id`, `identity`, `doubt`, `visit`, `visit_order`, `phase`, `day`, `zone`, `b_line_count`,
    `b_line_percent`, `confluent`, `labeller` (null for the model), `source_sha256`, and the flags `is_clip`,
    `is_still`, `blank` and `excluded`.
    """
    clips: pd.DataFrame
    """Every clip of the study, counted or not, with its patient, visit and time."""
    clip_ids: tuple[str, ...]
    """The clips whose patients are in `rows`."""
    zone_note: str
    scoring_version: int | None = None
    corrections: tuple[Corrected, ...] = ()
    labellers: tuple[str, ...] = ()


def placed_clips(known: Known) -> pd.DataFrame:
    """The `known_clips`, with their patient's `identity` and `doubt`, and the `day` since their first dated visit."""
    clips = known.clips
    dates = pd.to_datetime(clips["shifted_date"])
    days = (dates - dates.groupby(clips["patient_id"]).transform("min")).dt.days.astype("Int32")
    return clips.assign(day=days).merge(known.patients, on="patient_id", how="left")


def model_counts(
    folder: Path, workspace: Workspace | None, known: pd.DataFrame | None, protocol: ZoneProtocol, *, corrections: bool
) -> Counts:
    """The counts in a folder of predictions. `known` are the workspace's `placed_clips`."""
    rows = _read_clips(folder)
    version, clips = _scoring_version(rows, folder), rows
    if known is not None:
        rows, clips = _updated_from_workspace(rows, known)
    clip_ids = tuple(rows["clip_id"].dropna().tolist())
    stored = workspace.read(CORRECTIONS) if workspace and corrections else CORRECTIONS.rows()
    names, note = _zone_names(protocol, rows["zone"], stored["zone"])
    rows = rows.assign(zone=rows["zone"].map(names), labeller=None, is_clip=True)
    corrected: list[Corrected] = []
    if len(stored):
        of_zones = stored.dropna(subset="zone").merge(clips[["clip_id", *_PATIENT_AND_VISIT]], on="clip_id")
        rows, corrected = _corrected(
            rows, stored[stored["zone"].isna()], of_zones.assign(zone=of_zones["zone"].map(names))
        )
    return Counts(rows, clips, clip_ids, note, version, tuple(corrected))


def predicted_zones(folder: Path) -> set[str]:
    return set(_read_clips(folder)["zone"].dropna().unique())


def rater_counts(workspace: Workspace, known: pd.DataFrame, protocol: ZoneProtocol, named: Sequence[str]) -> Counts:
    """Each zone's count by the first of `named` who has one. With none named, by whichever person has counted it."""
    rows = zone_counts(workspace, known)
    raters = reference_first(rows)
    spellings = {name.casefold(): name for name in raters}
    if unknown := [name for name in named if name.casefold() not in spellings]:
        remedy = f"Name one of {', '.join(raters)}." if raters else "Import a rater's counts first."
        raise LusError(f"Nobody called {unknown[0]!r} has counted a zone.", remedy)
    named = [spellings[name.casefold()] for name in named]
    if named:
        rows = rows[rows["labeller"].isin(named)]
    elif (people := rows["labeller_kind"] != LabellerKind.MODEL).any():
        rows = rows[people]
    names, note = _zone_names(protocol, rows["zone"])
    rows = rows.assign(zone=rows["zone"].map(names))
    rows = rows.assign(item=rows.groupby(ZONE_AT_A_VISIT, dropna=False).ngroup())
    if not named and rows["labeller"].nunique() > 1:
        rows = _undisputed(rows)
    rank = rows["labeller"].map({name: place for place, name in enumerate(dict.fromkeys(named or raters))})
    rows = rows.assign(rank=rank).sort_values(["rank", "b_line_count"], ascending=[True, False]).drop_duplicates("item")
    rows = rows.merge(known.sort_values("day").drop_duplicates(_VISIT)[_PATIENT_AND_VISIT], on=_VISIT)
    clip_ids = known.loc[known["patient_id"].isin(rows["patient_id"].unique()), "clip_id"]
    labellers = tuple(rows["labeller"].unique())
    if models := rows.loc[rows["labeller_kind"] == LabellerKind.MODEL, "labeller"].unique().tolist():
        _log.warning("The counts of %s are model-rated, and no clinician's.", " and ".join(models))
    return Counts(_as_whole_zones(rows), known, tuple(clip_ids.tolist()), note, labellers=labellers)


def _undisputed(rows: pd.DataFrame) -> pd.DataFrame:
    """Raters may share the work, and a consensus settles a zone. Between two who differ, only the user can choose."""
    settles = is_consensus(rows)
    rows = rows[settles | ~settles.groupby(rows["item"]).transform("any")]
    differ = rows.groupby("item")["b_line_count"].transform("nunique", dropna=False) > 1
    if differ.any():
        names = sorted(rows.loc[differ, "labeller"].unique())
        raise LusError(
            f"{' and '.join(names)} differ on {count(rows.loc[differ, 'item'].nunique(), 'zone')}.",
            "Say whose counts to sum, as with {}. Of several names, the first who has counted a zone is taken.",
            Option("labeller", names[0]),
        )
    return rows


def _as_whole_zones(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(source_sha256=None, is_clip=False, is_still=False, blank=False, excluded=False)


def _zone_names(protocol: ZoneProtocol, *columns: "pd.Series[str]") -> tuple[dict[str, str], str]:
    """The zone that each name stands for, and the note for the user."""
    names = [name for column in columns for name in column.dropna().unique() if name]
    reading = protocol.read(names)
    return {name: reading.zones.get(name) or parse_zone(name) or name for name in names}, reading.note


def _read_clips(folder: Path) -> pd.DataFrame:
    """The predicted clips. Only the columns that the sum needs must be there, so another program may write them."""
    path = folder / CLIPS_FILE
    if not path.is_file():
        raise LusError(
            f"{folder} holds no predictions.", "Run {} first.", Command.PREDICT(Placeholder("PATH"), out=folder)
        )
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream) as file:
            table = file.read([name for name in _TYPES if name in file.schema_arrow.names])
        if missing := [name for name in _NEEDED if name not in table.column_names]:
            raise LusError(
                f"{path} lacks the columns {', '.join(missing)}.", "Name a folder that {} wrote.", Command.PREDICT
            )
        columns = {
            name: table[name].cast(kind) if name in table.column_names else pa.nulls(len(table), kind)
            for name, kind in _TYPES.items()
        }
    except (pa.ArrowException, OSError) as error:
        raise LusError(f"{path} cannot be read ({error}).", "Run {} again.", Command.PREDICT(overwrite=True)) from error
    types = {pa.int32(): pd.Int32Dtype(), pa.bool_(): pd.BooleanDtype()}
    rows: pd.DataFrame = pa.table(columns).to_pandas(types_mapper=types.get).rename(columns={"site": "zone"})
    flags = {"confluent": rows["confluent"], "blank": rows["blank"], "is_still": rows["n_frames"] == 1}
    return rows.assign(
        **{name: flag.fillna(False).astype(bool) for name, flag in flags.items()},
        visit=rows["visit"].mask(rows["visit"] == ""),
        excluded=False,
        time_s=float("nan"),
        visit_name="",
    )


def _scoring_version(rows: pd.DataFrame, folder: Path) -> int | None:
    """The counting rule's version, which tables from lus 0.2 do not store. A row that a person added fits any."""
    counted = rows[rows["scoring_version"].notna() | rows["key_frame_index"].notna()]
    if len(versions := counted["scoring_version"].fillna(OLD_SCORING_VERSION).unique()) > 1:
        raise LusError(
            f"{folder / CLIPS_FILE} mixes clips that were counted by different rules, which cannot be summed.",
            "Count them all again with {}.",
            Command.PREDICT(Placeholder("PATH"), out=folder, overwrite=True),
        )
    return int(versions[0]) if len(versions) else None


def _updated_from_workspace(rows: pd.DataFrame, known: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The predicted clips with their present patients, visits, zones and exclusions, and all the study's clips.

    A read-only workspace stored neither new clips nor what a path pattern gave, so then the folder's values stay.
    """
    now = rows[["clip_id"]].merge(known, on="clip_id", how="left")
    rows = rows.assign(excluded=now["excluded"].eq(True), zone=now["zone"].fillna(rows["zone"]))
    if now["patient_id"].isna().any():
        return rows, rows
    knows_less = (now["visit"].isna() & rows["visit"].notna()) | (
        now["identity"].isin(UNKNOWN_IDENTITIES) & ~rows["identity"].isin(UNKNOWN_IDENTITIES)
    )
    rows = rows.assign(**{name: now[name].mask(knows_less, rows[name]) for name in _PATIENT_AND_VISIT})
    if not knows_less.any():
        return rows, known
    return rows, pd.concat([rows, known]).drop_duplicates("clip_id")


def _corrected(
    rows: pd.DataFrame, of_clips: pd.DataFrame, of_zones: pd.DataFrame
) -> tuple[pd.DataFrame, list[Corrected]]:
    """A clip's correction takes the place of its count, and a zone's that of all its clips."""
    model = rows[~rows["excluded"]].assign(model_count=rows["b_line_count"].mask(rows["blank"]))
    of_zones = of_zones.merge(rows[_VISIT].drop_duplicates(), on=_VISIT).sort_values("b_line_count", ascending=False)
    of_zones = of_zones.drop_duplicates(ZONE_AT_A_VISIT).assign(clip_id=None)
    best = clip_of_each_zone(model[~model["blank"]])[[*ZONE_AT_A_VISIT, "model_count"]]
    of_zones = _as_whole_zones(of_zones.merge(best, on=ZONE_AT_A_VISIT, how="left"))
    new_counts = of_clips[["clip_id", "labeller", *_COUNT]]
    of_clips = model.drop(columns=["labeller", *_COUNT]).merge(new_counts, on="clip_id").assign(blank=False)
    rows = pd.concat([rows[~rows["clip_id"].isin(of_clips["clip_id"])], of_clips], ignore_index=True)
    overruled = rows[ZONE_AT_A_VISIT].merge(of_zones[ZONE_AT_A_VISIT], how="left", indicator=True)["_merge"] == "both"
    rows = pd.concat([rows[~overruled], of_zones], ignore_index=True)
    made = rows.dropna(subset="labeller").sort_values(["patient_id", "visit_order", "zone"])
    columns = [*ZONE_AT_A_VISIT, "clip_id", "model_count", "b_line_count", "labeller"]
    return rows, [Corrected(*row) for row in plain_rows(made[columns])]
