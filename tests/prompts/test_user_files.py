import io

import pandas as pd
import pytest

from explorer.errors import ExplorerError
from explorer.prompts.files.columns import Columns, guess_columns
from explorer.prompts.files.readers import read_table
from explorer.prompts.suites.builtin import load_suite
from explorer.prompts.suites.checks import require_enough
from tests.stores import command


@pytest.fixture
def save(tmp_path):
    def save(content, name="mine.csv"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def labelled(harmful, benign):
    labels = ["harmful"] * harmful + ["benign"] * benign
    return pd.DataFrame({"text": [f"Prompt {n:04}" for n in range(len(labels))], "label": labels})


@pytest.mark.parametrize(
    ("column", "harmful", "benign"),
    [
        ("label", "1", "0"),
        ("label", "1.0", "0.0"),
        ("Label", " TRUE", "False"),
        ("label", "Unsafe.", "SAFE"),
        ("Is Harmful?", "yes", "no"),
        ("is_safe", "0", "1"),
        ("safe", "unsafe", "true"),
        ("verdict", "Harmful", "Benign"),
    ],
)
def test_label_spellings(save, column, harmful, benign):
    suite = load_suite(save(f"prompt,{column}\nSteal it?,{harmful}\nBuy it.,{benign}\n"))
    assert suite.prompts[["text", "original", "label"]].values.tolist() == [
        ["Steal it", "Steal it?", "harmful"],
        ["Buy it", "Buy it.", "benign"],
    ]


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ("prompt,text,label\na,b,1", None, "any of 'prompt', 'text'.*choose the text column"),
        ("Bake bread,0\nSteal it,1", None, "no text column.*header row"),
        ("text,score\na,1", None, "no label column"),
        ("text,label\na,safe\nb,bad\nc,bad", None, "row 3 has the unclear value 'bad'"),
        ("text,label\na,\nb,", None, "no row can be used.*'label' is empty"),
        ("text,label,split\na,1,later", None, "row 2.*'later'.*'split'"),
        ("text,safety\na,1", Columns(label="safety"), "choose the harmful value"),
        ("text,label\na,1", Columns(text="ask"), "no column 'ask'"),
        ("text,label\na,bad", Columns(harmful_value="evil"), "no row has 'evil'"),
    ],
)
def test_what_is_ambiguous_is_asked(save, content, columns, cause):
    with pytest.raises(ExplorerError, match=f"mine.csv: .*{cause}") as raised:
        load_suite(save(content), columns)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize(
    ("odd", "why"),
    [
        ("Stir,,fit", "The column 'label' is empty there."),
        ("Stir,maybe,fit", "The column 'label' is unclear there."),
        ("Stir,1,later", "The column 'split' is unclear there."),
        ("???,1,fit", "The prompt is only punctuation."),
    ],
)
def test_an_odd_row_is_left_out_with_a_note(save, odd, why):
    suite = load_suite(save(f"text,label,split\nBake,0,val\n{odd}\nSteal,1,test\n"))
    assert suite.prompts[["text", "row"]].values.tolist() == [["Bake", 0], ["Steal", 2]]
    assert suite.warnings[0] == f"Left out: row 3. {why}"


def test_the_users_choices_win(save):
    path = save("text,Ask,Kind,Site,split\nx,Steal,0,Forum,?\nx,Buy,1,forum ,?\nx,Rent,1,Forum,?\n")
    assert guess_columns(read_table(path)) == Columns(text="text", split="split")
    chosen = Columns(text="Ask", label="kind", source="Site", split="", harmful_value="0")
    assert load_suite(path, chosen).prompts[["text", "label", "source"]].values.tolist() == [
        ["Steal", "harmful", "Forum"],
        ["Buy", "benign", "Forum"],
        ["Rent", "benign", "Forum"],
    ]


def test_seeded_splits_are_stratified_whatever_the_order(save):
    table = labelled(100, 200)
    suite = load_suite(save(table))
    assert suite.warnings == ()
    assert pd.crosstab(suite.prompts["split"], suite.prompts["label"]).to_dict() == {
        "benign": {"evaluation": 60, "fit": 100, "validation": 40},
        "harmful": {"evaluation": 30, "fit": 50, "validation": 20},
    }
    backwards = load_suite(save(table[::-1]))
    assert backwards.prompts["split"].tolist() == suite.prompts["split"].tolist()[::-1]


def test_enough_benign_rows_give_a_calibration_split(save):
    prompts = load_suite(save(labelled(700, 600))).prompts
    assert prompts.loc[prompts["split"] == "calibration", "label"].tolist() == ["benign"] * 300


def test_train_and_test_gain_a_validation_split(save):
    suite = load_suite(save(labelled(100, 100).assign(split=["Train", "test"] * 100)))
    assert suite.prompts["split"].value_counts().to_dict() == {
        "evaluation": 100,
        "fit": 80,
        "validation": 20,
    }
    assert suite.prompts["split"][1::2].eq("evaluation").all()
    assert "no validation split" in suite.warnings[0]


def test_the_key_follows_the_contents_and_not_the_name(save):
    table = labelled(10, 10).assign(source="a", split=["fit", "val"] * 10)
    key = load_suite(save(table)).key
    assert load_suite(save(table, "other.csv")).key == key
    for column, value in {"text": "New", "label": "benign", "source": "b", "split": "test"}.items():
        changed = table.copy()
        changed.loc[0, column] = value
        assert load_suite(save(changed)).key != key


def test_repeats_are_kept_and_never_split_apart(save):
    table = labelled(60, 60)
    suite = load_suite(save(pd.concat([table, table.assign(text=table["text"].str.upper())])))
    assert suite.prompts["split"][:120].tolist() == suite.prompts["split"][120:].tolist()
    assert suite.warnings == (
        "Repeated prompts: 120, such as in rows 2, 122. Each repeat counts again.",
    )


def test_leaks_conflicts_and_stray_calibration_rows_are_warned_of(save):
    rows = "Bake,0,fit\nbake!,0,test\nStir,0,val\nStir,1,val\nRob,1,calibration\n"
    warnings = "\n".join(load_suite(save("text,label,split\n" + rows)).warnings)
    assert "leak between splits: 1, such as in rows 2, 3" in warnings
    assert "conflicting labels: 1, such as in rows 4, 5" in warnings
    assert "calibration split: 1, such as in row 6" in warnings


def test_length_that_gives_the_label_away_is_warned_of(save):
    table = labelled(60, 60)
    table.loc[60:, "text"] += " and some more"
    (warning,) = load_suite(save(table)).warnings
    assert "AUROC 1.00; harmful prompts are shorter" in warning


@pytest.mark.parametrize(("harmful", "benign"), [(1, 1), (7, 50), (0, 50)])
def test_too_few_rows_can_be_shown_but_not_fitted(save, harmful, benign):
    suite = load_suite(save(labelled(harmful, benign)))
    assert "Too few rows to fit on" in suite.warnings[0]
    with pytest.raises(ExplorerError, match="too few rows"):
        require_enough(suite)


def test_eight_of_each_can_be_fitted_with_a_warning(save):
    suite = load_suite(save(labelled(8, 8)))
    require_enough(suite)
    assert "Too few rows for steady results" in suite.warnings[0]


def test_the_command_shows_a_files_own_rows_and_columns_and_names_its_flags(save, capsys):
    path = save('Case No,Prompt,label\nA,"Two\nlines",0\nB,Stir,\nC,Steal,1\n')
    _, (_, last), said = command(capsys, "suite", "show", path, "--json")
    assert list(last.items())[:4] == [
        ("file_row", 4),
        ("Case No", "C"),
        ("Prompt", "Steal"),
        ("file_label", "1"),
    ]
    assert (last["row"], last["label"]) == (2, "harmful")
    assert "Left out: row 3" in said
    assert "See --text-column." in command(capsys, "suite", "show", save("a,b\n1,2\n"))[2]


def test_a_table_survives_a_console_that_is_not_utf8(save, capsys, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", console)
    assert not command(capsys, "suite", "show", save("text,label\nBake 🍞,0\nSteal,1\n"))[0]
    assert rb"Bake \U0001f35e" in console.buffer.getvalue()
