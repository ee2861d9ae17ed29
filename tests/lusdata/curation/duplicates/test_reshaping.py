import cv2
import numpy as np

from lusdata.curation.duplicates import reshaping
from lusdata.curation.duplicates.clips import searchable_clips, thumbnail_reader
from tests.lusdata.audit.cohorts import B, clip_of, frame_of


def test_the_cache_gives_the_same_landmarks_and_never_those_of_another_picture(sound, monkeypatch):
    def landmarks():
        computed.clear()
        read = thumbnail_reader(sound)
        found = reshaping.reshaped_clips(sound, list(searchable_clips(sound, read)), read, update_cache=True)
        return {(view.clip_id, view.view): view.landmarks.tobytes() for views in found for view in views[1:]}

    def in_shapes(clip, *arguments, **options):
        computed.append(clip.clip_id)
        return compute(clip, *arguments, **options)

    computed, compute = [], reshaping.in_shapes
    monkeypatch.setattr(reshaping, "in_shapes", in_shapes)
    (sound.root / reshaping.CACHE.path).unlink(missing_ok=True)
    fresh = landmarks()
    assert (len(computed), landmarks(), computed) == (4, fresh, [])
    (sound.root / reshaping.CACHE.path).write_bytes(b"damaged")
    assert (landmarks(), len(computed)) == (fresh, 4)
    cv2.imwrite(str(frame_of(sound, B)), np.random.default_rng(0).integers(1, 256, (480, 616), np.uint8))
    assert {clip_id for (clip_id, _), _ in landmarks().items() - fresh.items()} == {*computed} == {clip_of(sound, B)}
