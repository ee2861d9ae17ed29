from lusdata.labels.importing import import_labels
from tests.lusdata.labels.making import BOX


def test_labelme_shapes(lab):
    drawn = {
        "rectangle": [[240, 100], [200, 400]],
        "polygon": [[10, 10], [20, 10], [30, 90]],
        "line": [[300, 0], [300, 50]],
        "linestrip": [[400, 0], [400, 20], [400, 70]],
    }
    shapes = [{"label": "b-line", "shape_type": kind, "points": points} for kind, points in drawn.items()]
    lab.write("job/a.json", {"shapes": shapes, "imagePath": f"..\\pictures\\{lab.png(0)}"})
    lab.write("job/b.json", {"shapes": [], "imagePath": lab.png(1), "flags": {"reviewed": True}})
    lab.write("job/c.json", {"shapes": [], "imagePath": lab.png(0, "video"), "flags": {"reviewed": False}})
    result = import_labels(lab.folder / "job", workspace=lab.workspace, line_width=10)
    assert (result.format, result.negatives, result.unreviewed) == ("labelme", 1, 1)
    assert lab.boxes() == [[10, 10, 20, 80], BOX, [295, 0, 10, 50], [395, 0, 10, 70]]
