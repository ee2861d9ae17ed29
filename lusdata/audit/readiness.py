"""What a steward is told first, in the app and on the audit page: whether the data may be shared, and what to do."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

import pandas as pd

from lusdata.advice import Advice, Command, Placeholder
from lusdata.audit.findings import Finding, Level
from lusdata.manifests.schemas import FileStatus
from lusdata.wording import count
from lusdata.workspace.cohort import leaks, linked_groups
from lusdata.workspace.licences import clips_by_terms
from lusdata.workspace.signoff import needs_signoff

Tone = Literal["good", "warn", "bad", "plain"]


@dataclass(frozen=True)
class Portion:
    """A number of clips in the same state, such as signed or excluded."""

    clips: int
    text: str
    tone: Tone


class Chore(Enum):
    """Work for a steward that is done in `lus review`."""

    SIGN = auto()
    RULE_ON_DUPLICATES = auto()
    RELEASE = auto()
    WATCH = auto()


@dataclass(frozen=True)
class Step:
    title: str
    advice: Advice
    chore: Chore | None = None


@dataclass(frozen=True)
class Readiness:
    headline: str
    detail: str
    tone: Tone
    """`good` only if every clip that is not excluded may be shared and has been signed."""
    portions: tuple[Portion, ...]
    steps: tuple[Step, ...]
    """The most urgent first."""


def readiness(
    clips: pd.DataFrame,
    unreviewed: Collection[str],
    files: pd.DataFrame,
    open_duplicates: int,
    findings: Sequence[Finding] | None,
) -> Readiness:
    """What `lus share` would do now. `findings` is None while the audit has not finished."""
    by_terms, total = clips_by_terms(clips), len(clips)
    allowed = clips[clips["clip_id"].isin([c for terms, some in by_terms.items() if not terms.refusal for c in some])]
    unsigned = allowed[allowed["clip_id"].isin(unreviewed)]
    waiting = int(needs_signoff(unsigned).sum())
    unwatched, shareable = len(unsigned) - waiting, len(allowed)
    errors = [finding for finding in findings or () if finding.level is Level.ERROR]
    blocking = [error for error in errors if not error.stays_behind]
    forbidden = Counter({f"{t.name}: {t.refusal}": len(some) for t, some in by_terms.items() if t.refusal})
    portions = (
        Portion(shareable - len(unsigned), "signed off", "good"),
        Portion(unwatched, "unreviewed, but published or simulated, so they need no sign-off", "warn"),
        Portion(waiting, "waiting for a sign-off", "bad"),
        *(Portion(number, f"may not be shared ({reason})", "plain") for reason, number in forbidden.most_common()),
        Portion(int(clips["excluded"].sum()), "excluded", "plain"),
    )
    every = f"all {total:,} clips" if total > 1 else "the one clip"
    share = f"{shareable:,} of {count(total, 'clip')}" if shareable < total else every
    verdict: tuple[str, str, Tone]
    if blocking:
        detail = f"The audit found {count(len(blocking), 'error')}, and no clip may be shared until that is put right."
        verdict = "This data set may not be shared", detail, "bad"
    elif not shareable:
        verdict = "No clip may be shared", "Each is excluded, or its licence forbids it." if total else "", "bad"
    elif waiting:
        detail = f"A steward has yet to sign off {count(waiting, 'clip')}. Once that is done, {share} may be shared."
        verdict = "Not ready to share", detail, "bad"
    else:
        caveats = [f"Licences forbid sharing {count(forbidden.total(), 'clip')}."] if forbidden else []
        caveats += [f"Nobody has looked at {unwatched:,} of those that may be shared."] if unwatched else []
        caveats += [f"The audit found {count(len(errors), 'error')} in files that are not shared."] if errors else []
        headline = f"{share} may be shared".capitalize()
        if findings is None:
            verdict = f"{headline}, if the audit finds no error", " ".join(caveats), "plain"
        elif caveats:
            verdict = headline, " ".join(caveats), "warn"
        else:
            verdict = headline, "Each is signed off, and the audit found no error.", "good"
    held = int((files["status"] == FileStatus.HELD).sum())
    steps = [
        *map(_put_right, blocking),
        *_reviews(waiting, unwatched, open_duplicates, held),
        *(_put_right(error) for error in errors if error.stays_behind),
    ]
    if shareable and not (blocking or waiting or findings is None):
        steps.append(Step("Make a copy for a collaborator", Advice("Run {}.", Command.SHARE(Placeholder("OUT")))))
    if not total:
        steps.append(Step("Add clips", Advice("Run {}.", Command.INGEST(Placeholder("PATH")))))
    headline, detail, tone = verdict
    return Readiness(headline, detail, tone, tuple(portion for portion in portions if portion.clips), tuple(steps))


def is_settled(pairs: pd.DataFrame, links: pd.DataFrame, splits: pd.DataFrame) -> list[bool]:
    """For each pair of duplicates, whether its two patients are linked and lie on one side of the split."""
    groups, leaking = linked_groups(links), {patient for group in leaks(splits, links) for patient in group}
    return [
        one not in leaking and groups.get(one, one) == groups.get(other, other)
        for one, other in pairs[["patient_id", "other_patient_id"]].to_numpy()
    ]


def _put_right(error: Finding) -> Step:
    return Step(f"Put right: {error.message} ({error.count:,})", error.advice)


def _reviews(waiting: int, unwatched: int, duplicates: int, held: int) -> Iterator[Step]:
    if waiting:
        why = Advice("Automatic removal can miss a name in a few frames.")
        yield Step(f"Watch and sign {count(waiting, 'clip')}", why, Chore.SIGN)
    if duplicates:
        why = Advice("One recording could be both learnt from and tested on.")
        yield Step(f"Rule on {count(duplicates, 'suspected duplicate')}", why, Chore.RULE_ON_DUPLICATES)
    if held:
        why = Advice("They stay out until you show where the scan is.")
        yield Step(f"Release {count(held, 'held file')}", why, Chore.RELEASE)
    if unwatched:
        why = Advice("They need no sign-off, but could still show a name.")
        yield Step(f"Watch {count(unwatched, 'unreviewed clip')}", why, Chore.WATCH)
