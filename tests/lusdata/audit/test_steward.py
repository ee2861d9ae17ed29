from lusdata.manifests import schemas
from tests.lusdata.audit.cohorts import B, C, findings, update
from tests.workspaces import append


def test_held_and_failed_files_and_licences_are_warnings(sound):
    files = [
        {"file_id": f"F{status}", "size_bytes": 1, "status": status, "reason": "why"}
        for status in ("held", "failed", "skipped")
    ]
    append(sound, schemas.FILES, files)
    update(sound, schemas.CLIPS, {"patient_id": B}, licence="CC BY-NC-ND 4.0")
    update(sound, schemas.CLIPS, {"patient_id": C}, licence="CC BY-NC 4.0")
    found = findings(sound)
    assert set(found) == {"held_file", "failed_file", "licence_forbids", "licence_conditions"}
    assert {finding.level for finding in found.values()} == {"warning"}
    assert found["held_file"].items == ("Fheld: why",)
    assert "no commercial use" in found["licence_conditions"].items[0]
