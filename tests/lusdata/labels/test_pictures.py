import pytest

from tests.lusdata.labels.making import BOX, coco, refusal


def test_only_b_line_categories_count_and_other_faults_do_not(lab):
    result = lab.load(coco((lab.png(), BOX, {"bbox": [0, 0, -1, 0], "category_id": 2})))
    assert (lab.boxes(), result.other_categories) == ([BOX], ("pleura",))


def test_a_reviewed_frame_with_only_other_shapes_is_a_negative(lab):
    result = lab.load(coco(({"file_name": lab.png(), "reviewed": True}, {"bbox": BOX, "category_id": 2})))
    assert (result.negatives, result.b_lines) == (1, 0)


@pytest.mark.parametrize("name", ["B lines", "bline", "b_line", "Confluent B-lines"])
def test_spellings_of_b_line(lab, name):
    assert lab.load(coco((lab.png(), BOX), categories=[{"id": 1, "name": name}])).b_lines == 1


@pytest.mark.parametrize("name", ["A-line", "no B-lines", "B-line origin", "sub-line"])
def test_other_categories_need_the_users_word(lab, name):
    document = coco((lab.png(), BOX), categories=[{"id": 1, "name": name}])
    with refusal(f"`{name}`.*--category"):
        lab.load(document)
    with refusal("--category"):
        lab.load(document, categories=[name, "misspelt"])
    assert lab.load(document, categories=[name]).b_lines == 1
