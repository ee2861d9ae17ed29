"""Every manifest, defined once. The data dictionary and the audit's schema checks are made from these."""

from lusdata.manifests.schemas.cohort import CLIPS, FILES, FRAMES, PATIENTS
from lusdata.manifests.schemas.labels import ANNOTATIONS, GUESSES, RATINGS, REVIEWS
from lusdata.manifests.schemas.private import ALIASES, FORGOTTEN, ORIGINS, SUBJECTS
from lusdata.manifests.schemas.signoffs import SIGNOFFS
from lusdata.manifests.schemas.splits import FINGERPRINTS, LINKS, SPLITS

PUBLIC = (FILES, PATIENTS, CLIPS, FRAMES, ANNOTATIONS, REVIEWS, GUESSES, RATINGS, SPLITS, LINKS, FINGERPRINTS, SIGNOFFS)
PRIVATE = (ORIGINS, SUBJECTS, ALIASES, FORGOTTEN)

__all__ = [
    "ALIASES",
    "ANNOTATIONS",
    "CLIPS",
    "FILES",
    "FINGERPRINTS",
    "FORGOTTEN",
    "FRAMES",
    "GUESSES",
    "LINKS",
    "ORIGINS",
    "PATIENTS",
    "PRIVATE",
    "PUBLIC",
    "RATINGS",
    "REVIEWS",
    "SIGNOFFS",
    "SPLITS",
    "SUBJECTS",
]
