import shutil

import pytest

from lusdata.errors import LusError
from lusdata.manifests import schemas
from tests.lustrain.stripes import train, weights

pytestmark = pytest.mark.usefixtures("no_curves", "no_card")


def test_the_cache_is_made_once_and_a_shared_copy_does_without(workspace, monkeypatch):
    first = train("pretrain", workspace, steps=1)
    (cache,) = workspace.private.glob("cache/training/*.u8")
    assert cache.stat().st_size == 16 * 48 * 62
    with monkeypatch.context() as patch:
        patch.delattr("lustrain.training.cache.read_frame")
        train("pretrain", workspace, steps=1, name="cached")
    shutil.rmtree(workspace.private)
    assert weights(train("pretrain", workspace, steps=1, name="shared")) == weights(first)
    assert not workspace.private.exists()


def test_a_changed_frame_is_refused(workspace):
    shutil.rmtree(workspace.private)
    frames = workspace.read(schemas.FRAMES)
    for path in frames["path"]:
        (workspace.root / path).write_bytes((workspace.root / frames["path"][0]).read_bytes())
    with pytest.raises(LusError, match="not the one that was ingested"):
        train("pretrain", workspace)
