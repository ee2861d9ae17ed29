import pandas as pd
import pytest

from lusdata.workspace.licences import OWN_DATA, clips_by_terms, standard_spelling, terms_of


@pytest.mark.parametrize(
    ("licence", "name", "conditions"),
    [
        ("CC BY 2.0", "CC BY 2.0", 1),
        ("cc-by-nc", "CC BY-NC", 2),
        ("CC BY-NC -SA 4.0", "CC BY-NC-SA 4.0", 3),
        ("CC0 1.0", "public domain", 0),
    ],
)
def test_licences_that_allow_sharing(licence, name, conditions):
    terms = terms_of(licence)
    assert (terms.name, terms.refusal, len(terms.conditions)) == (name, None, conditions)


@pytest.mark.parametrize(
    "licence", ["none", "None", "", "CC BY-ND 4.0", "CC-BY-NC-ND", "COVID-19 emergency license", "not CC BY 4.0"]
)
def test_licences_that_forbid_it(licence):
    assert terms_of(licence).refusal


def test_a_link_gives_only_a_missing_version():
    link = "https://creativecommons.org/licenses/by-nc-nd/3.0/"
    assert standard_spelling("cc-by", link) == "CC BY 3.0"
    assert standard_spelling("cc by 4.0", link) == "CC BY 4.0"
    assert standard_spelling("Ask  the authors", link) == "Ask the authors"


def test_no_licence_means_own_data_except_in_pocus():
    clips = pd.DataFrame({"clip_id": ["a", "b"], "source": ["hospital", "pocus"], "licence": None, "excluded": False})
    assert clips_by_terms(clips) == {OWN_DATA: ["a"], terms_of("none"): ["b"]}
