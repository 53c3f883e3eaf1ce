import pytest

from explorer.errors import ExplorerError
from explorer.store import uploads
from explorer.store.folder import Store


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("Données (2).csv", "Données (2).csv"),
        ("../../runs/a.json", "a.json"),
        ("C:\\Users\\me\\a.csv", "a.csv"),
        ("--help\n[1].txt", "help__1_.txt"),
        ("..", "prompts"),
        ("a" * 300 + ".csv", "a" * 50 + ".csv"),
    ],
)
def test_an_upload_stays_in_its_folder_under_a_plain_name(tmp_path, name, kept):
    path = uploads.keep(Store(tmp_path), name, b"text")
    assert (path.parent.parent, path.name, path.read_bytes()) == (
        tmp_path / "uploads",
        kept,
        b"text",
    )


def test_a_second_file_of_the_same_name_replaces_nothing(tmp_path):
    paths = [uploads.keep(Store(tmp_path), "a.csv", content) for content in (b"1", b"2")]
    assert [path.read_bytes() for path in paths] == [b"1", b"2"]


def test_a_read_only_app_keeps_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_READ_ONLY", "1")
    with pytest.raises(ExplorerError, match="read-only"):
        uploads.keep(Store(tmp_path), "a.csv", b"1")
    assert not list(tmp_path.iterdir())
