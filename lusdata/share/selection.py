"""Which rows of the manifests go into a share."""

from collections.abc import Collection

import pandas as pd

from lusdata.curation.duplicates.dismissals import pruned_dismissals
from lusdata.manifests.schemas import CLIPS, FILES, FINGERPRINTS, LINKS, PATIENTS, PUBLIC
from lusdata.manifests.table import Manifest
from lusdata.workspace.cohort import bridging_links
from lusdata.workspace.workspace import Workspace


def select_rows(workspace: Workspace, clip_ids: Collection[str]) -> dict[Manifest, pd.DataFrame]:
    """These clips, their files and patients, and every row that refers to nothing else."""
    tables = {manifest: workspace.read(manifest) for manifest in PUBLIC}
    all_links, files, patients = tables[LINKS], tables[FILES], tables[PATIENTS]
    clips = tables[CLIPS] = tables[CLIPS][tables[CLIPS]["clip_id"].isin(clip_ids)]
    tables[FILES] = files[files["source_sha256"].isin(clips["source_sha256"]) & (files["status"] == "ingested")]
    tables[PATIENTS] = patients[patients["patient_id"].isin(clips["patient_id"])]
    by_name = {manifest.name: manifest for manifest in PUBLIC}
    # Each manifest comes after those that it refers to.
    for manifest in PUBLIC:
        for column in manifest.columns:
            if column.refers_to:
                target, _, name = column.refers_to.partition(".")
                values = tables[manifest][column.name]
                tables[manifest] = tables[manifest][values.isna() | values.isin(tables[by_name[target]][name])]
    tables[LINKS] = pd.concat([tables[LINKS], bridging_links(all_links, tables[LINKS], tables[PATIENTS]["patient_id"])])
    kept = set(clip_ids)
    tables[FINGERPRINTS] = pruned_dismissals(tables[FINGERPRINTS], lambda clip_id: clip_id in kept)
    return tables
