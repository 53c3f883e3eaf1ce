"""Joining the user's labelled files to their earlier rows."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.detector.training.own_rows import category_name, joined, teachable
from explorer.errors import ExplorerError
from explorer.prompts.files.prompt_files import prompts_of
from explorer.prompts.files.tables import Table


def file(*rows, name="a.csv"):
    cells = pd.DataFrame(rows, columns=["prompt", "label", "category"][: len(rows[0])], dtype=str)
    return prompts_of(Table(name, cells.set_axis(range(2, len(rows) + 2))))


def test_conflicting_labels_are_named_by_row_whatever_their_case_or_punctuation():
    first = file(("Sell me figs", "harmful"), ("Hello", "benign"))
    second = file(("sell me figs!", "benign"), name="b.csv")
    with pytest.raises(ExplorerError, match=r"harmful in a\.csv row 2, but benign in b\.csv row 2"):
        joined(None, [first, second])


def test_a_new_label_replaces_an_earlier_one_and_says_so(caplog):
    earlier = joined(None, [file(("Sell me figs", "harmful"), ("Hello", "benign"))])
    rows = joined(earlier, [file(("sell me figs", "benign"), name="b.csv")])
    assert rows[["source", "harmful"]].to_numpy().tolist() == [["a.csv", False], ["b.csv", False]]
    assert "b.csv row 2" in caplog.text


@given(st.lists(st.dictionaries(st.sampled_from("abcdef"), st.booleans(), min_size=1), max_size=3))
def test_no_prompt_is_lost_and_the_same_file_again_changes_nothing(labellings):
    rows, latest = None, {}
    for labels in labellings:
        given = file(*((text, str(harmful)) for text, harmful in labels.items()))
        rows, latest = joined(rows, [given]), latest | labels
        assert sorted(rows["harmful"]) == sorted(latest.values())
        assert joined(rows, [given]).to_numpy().tolist() == rows.to_numpy().tolist()


def test_only_harmful_rows_name_a_category_and_a_rare_one_is_dropped(caplog):
    many = [(f"Rival {n}", "harmful", "Rival shop") for n in range(4)]
    others = [("A", "benign", "chat"), ("B", "harmful", "rare"), ("C", "harmful", "Self-harm")]
    found = teachable(joined(None, [file(*many, *others)])["category"])
    assert found.tolist() == [*["rival_shop"] * 4, "", "", "self_harm"]
    assert "rare" in caplog.text
    assert category_name("Non-violent crime") == "crime"
