from dataclasses import replace

import pytest

from explorer.errors import ExplorerError
from explorer.pipeline import jobs
from explorer.store import housekeeping
from explorer.store.folder import Store
from explorer.store.runs import write_manifest
from explorer.store.uploads import Upload, remove_unneeded
from tests.released import released_store
from tests.stores import small_suite_file
from tests.waiting import until


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, example=None)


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
def test_an_upload_stays_in_its_folder_under_a_plain_name(store, name, kept):
    sent = Upload(store, name, b"text").write()
    assert (sent.path.parent.parent, sent.path.name) == (store.root / "uploads", kept)
    assert sent.path.read_bytes() == b"text"


def test_a_second_file_of_the_same_name_replaces_nothing(store):
    sent = [Upload(store, "a.csv", content).write() for content in (b"1", b"2")]
    assert [one.path.read_bytes() for one in sent] == [b"1", b"2"]


def test_nothing_is_written_until_asked_or_in_a_read_only_app(store, monkeypatch):
    sent = Upload(store, "a.csv", b"1")
    monkeypatch.setenv("EXPLORER_READ_ONLY", "1")
    with pytest.raises(ExplorerError, match="read-only"):
        sent.write()
    assert not list(store.root.iterdir())


def test_it_goes_with_the_last_page_that_holds_it(store):
    pages = [Upload(store, "a.csv", b"1").write() for _ in range(2)]
    assert pages.pop().path.exists()
    assert pages[0].path.exists()
    pages.clear()
    assert not list(store.root.glob("uploads/*"))


@pytest.mark.parametrize(("command", "state"), [("suite", "done"), ("import", "failed")])
def test_a_job_keeps_it_until_it_succeeds_or_is_dismissed(store, tmp_path_factory, command, state):
    content = small_suite_file(tmp_path_factory.mktemp("own")).read_bytes()
    sent = Upload(store, "a.csv", content).write()
    path = sent.path
    jobs.start(store, "Read", [command, *["show"] * (command == "suite"), str(path)])
    del sent
    assert path.exists()
    until(lambda: not jobs.list_jobs(store)[0].active)
    (job,) = jobs.list_jobs(store)
    assert job.state == state
    if state == "failed":
        assert path.exists()
        jobs.dismiss(job)
    until(lambda: not path.exists())


def test_what_a_killed_app_left_goes_unless_a_run_names_it(tmp_path, monkeypatch):
    store = released_store(tmp_path, monkeypatch)
    named, left = (store.root / "uploads" / (letter * 16) for letter in "ab")
    for folder in (named, left):
        (folder / ".holders").mkdir(parents=True)
        (folder / ".holders" / "gone").touch()
    run = store.runs()[0]
    write_manifest(replace(run, settings=run.settings | {"file": str(named / "a.csv")}))
    remove_unneeded(store)
    assert (named.exists(), left.exists()) == (True, False)
    housekeeping.delete(store, run)
    assert not named.exists()
