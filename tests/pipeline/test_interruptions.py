"""Jobs that are killed, run at once, or spread over a cluster give a calm run's results."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest

from explorer.errors import ExplorerError
from explorer.pipeline import cluster, jobs
from explorer.pipeline.execution import execute
from explorer.pipeline.steps import Plan, Step
from explorer.probes import queries
from explorer.probes.baselines.results import LATENCIES
from explorer.probes.precompute import Options, plan, precompute
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store
from explorer.store.sharing import export_runs
from tests.pipeline.ray_steps import die_once, note_the_worker, refuse
from tests.stores import assert_same_results, small_suite_file
from tests.tiny import tiny_folder
from tests.waiting import until

# Each forked child finishes one file, then is killed just before it would rename the next.
KILLED_AT_EACH_STEP = """
import os, pathlib, signal, sys
import sklearn.svm, sklearn.linear_model, transformers.models.llama.modeling_llama
from explorer.cli.main import main
import explorer.cli.precompute, explorer.features, explorer.models.extraction

def dying_replace(path, target, finished=[], replace=pathlib.Path.replace):
    if target.suffix == ".duckdb" and target.parent.name != "private":
        if finished:
            os.kill(os.getpid(), signal.SIGKILL)
        finished.append(target)
    return replace(path, target)

pathlib.Path.replace = dying_replace
kills = 0
while child := os.fork():
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        sys.exit(f"killed {kills} times, then status {status}")
    kills += 1
main()
"""


@pytest.fixture(scope="module")
def suite_file(tmp_path_factory):
    return small_suite_file(tmp_path_factory.mktemp("suite"))


@pytest.fixture(scope="module")
def calm(suite_file, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("calm"), example=None)
    models = [tiny_folder(chat=False)]
    return precompute(store, models, load_suite(suite_file), Options(maps=False))[0]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", example=None)


@pytest.fixture
def arguments(calm, suite_file):
    return ["precompute", calm.model.name, "--suite", str(suite_file), "--no-maps"]


def launch(store, *arguments):
    told = {"EXPLORER_CACHE": str(store.root), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | told, stderr=subprocess.PIPE, text=True
    )


def test_a_job_killed_at_each_step_loses_only_that_step(store, calm, arguments):
    said = launch(store, "-c", KILLED_AT_EACH_STEP, *arguments).communicate()[1]
    steps = len(calm.steps) + 1  # and one shard of activations
    assert said.endswith(f"killed {steps - 1} times, then status 0\n")
    assert_same_results(store.by_id(calm.id), calm, exact=False)
    assert list(store.root.rglob("*.partial*")) == []


def test_two_jobs_share_one_run_while_it_is_read(store, calm, arguments):
    children = [launch(store, "-m", "explorer", *arguments) for _ in range(2)]
    written = {}
    while any(child.poll() is None for child in children):
        listing = store.listing()
        assert listing.problems == {}
        for run in listing.runs:
            assert queries.metrics(run)["auroc"].between(0, 1).all()
            for path in run.files():
                assert written.setdefault(path, path.stat().st_ino) == path.stat().st_ino
        time.sleep(0.3)
    assert [(child.communicate(), child.returncode)[1] for child in children] == [0, 0]
    assert_same_results(store.by_id(calm.id), calm, exact=False)


def nothing(run):
    return {LATENCIES: pd.DataFrame({"strategy": ["x"], "seconds_per_prompt": [1.0]})}


@pytest.mark.filterwarnings("ignore::FutureWarning:ray", "ignore::DeprecationWarning:ray")
def test_a_ray_cluster_gives_the_local_results_though_a_worker_is_killed(
    store, calm, suite_file, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    planned = plan(replace(calm, root=store.root, steps={}), load_suite(suite_file), maps=False)
    steps = [
        replace(step, compute=partial(die_once, tmp_path / "died", step.compute))
        if step.uses_model
        else step
        for step in planned.steps
    ]
    meetings = [Step("meet", key, key, "", partial(note_the_worker, tmp_path)) for key in "ab"]
    failing = Step("refusal", "", "c", "", refuse)
    (run,) = execute(
        store, [Plan(planned.run, [*meetings, *steps, failing])], ray="local", keep_going=True
    )
    assert (tmp_path / "died").exists()
    assert run.failures == {"refusal": "Not today."}
    assert_same_results(run, calm, exact=False)


def test_model_steps_ask_for_a_gpu_where_there_is_one():
    in_a_fresh_worker = {"num_gpus": 1, "max_calls": 1}
    assert cluster.model_resources([{"CPU": 8}, {"CPU": 16, "GPU": 2}]) == in_a_fresh_worker
    assert cluster.model_resources([{"CPU": 8}, {"CPU": 16}, {}]) == {"num_cpus": 4}


def test_a_failure_skips_only_the_steps_that_need_it(store, calm):
    steps = [
        Step("a", "", "a", "", refuse),
        Step("b", "", "b", "", nothing, ("a",)),
        Step("c", "", "c", "", nothing),
    ]
    (run,) = execute(
        store, [Plan(replace(calm, root=store.root, steps={}), steps)], keep_going=True
    )
    assert ([path.stem for path in run.files()], run.failures) == (["c"], {"a": "Not today."})


def test_jobs_queue_cancel_and_report_failure(store, calm, tmp_path):
    export_runs([calm], tmp_path / "export")

    def states():
        return [job.state for job in jobs.list_jobs(store)]

    # Holding the lock that the first job needs keeps it running until it is cancelled.
    with store.lock("import"):
        first = jobs.start(store, "first", ["import", str(tmp_path / "export")])
        jobs.start(store, "second", ["results", "no/model"])
        jobs.start(store, "third", ["runs"])
        assert jobs.start(store, "again", first.arguments).id == first.id
        until(lambda: states() == ["running", "queued", "queued"], pause=0.1)
        jobs.cancel(first)
    until(lambda: states() == ["cancelled", "failed", "done"], pause=0.1)
    assert "no/model has no complete run" in jobs.list_jobs(store)[1].error


def test_a_job_is_cancelled_though_a_child_of_it_has_just_ended(store, tmp_path, monkeypatch):
    ended = psutil.Popen([sys.executable, "-c", ""])
    ended.wait()
    monkeypatch.setattr(psutil.Process, "children", lambda self, recursive: [ended])
    # The job waits for as long as its file, a pipe, has no writer.
    os.mkfifo(tmp_path / "pipe")
    job = jobs.start(store, "", ["shield", "settings", "--config", str(tmp_path / "pipe")])
    process = psutil.Process(json.loads((job.folder / "job.json").read_text())["pid"])
    jobs.cancel(job)
    assert process.wait(60) == -signal.SIGKILL


def test_a_read_only_app_starts_no_job(store, monkeypatch):
    monkeypatch.setenv("EXPLORER_READ_ONLY", "1")
    with pytest.raises(ExplorerError, match="read-only"):
        jobs.start(store, "", ["runs"])
