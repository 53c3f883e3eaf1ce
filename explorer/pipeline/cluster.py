"""Steps as Ray tasks. Every node must see the store's folder at the same path."""

import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from explorer.errors import ExplorerError
from explorer.pipeline.steps import Step, Submit, perform
from explorer.store.folder import Store
from explorer.store.runs import Run

_RETRIES_AFTER_A_LOST_WORKER = 3
_PASSED_SETTINGS = ("EXPLORER_CACHE", "EXPLORER_DATA")


@contextmanager
def ray_workers(store: Store, address: str) -> Iterator[Submit]:
    ray = _joined(address)
    for_models = model_resources([node["Resources"] for node in ray.nodes() if node["Alive"]])
    retrying = partial(ray.remote, max_retries=_RETRIES_AFTER_A_LOST_WORKER)
    with_model = retrying(**for_models)(_perform_with_model)
    plain = retrying(num_cpus=1)(_perform_shared)

    def submit(run: Run, step: Step) -> Future[None]:
        task = with_model if step.uses_model else plain
        outcome: Future[None] = Future()
        running = task.options(name=step.name).remote(store, run, step).future()
        running.add_done_callback(lambda finished: _pass_on(finished, outcome))
        return outcome

    try:
        yield submit
    finally:
        ray.shutdown()


def model_resources(nodes: list[dict[str, float]]) -> dict[str, float]:
    """A GPU where there are any. Else half a node, so that it holds two models at most."""
    if any(node.get("GPU") for node in nodes):
        # A reused worker would keep its first GPU, whichever one Ray assigned it next.
        return {"num_gpus": 1, "max_calls": 1}
    smallest = min((node["CPU"] for node in nodes if node.get("CPU")), default=1)
    return {"num_cpus": max(1, int(smallest) // 2)}


def _joined(address: str) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        # Ray's own switch for a cluster that listens on loopback alone.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    try:
        import ray
    except ImportError as error:
        raise ExplorerError('--ray needs the extra: pip install ".[ray]"') from error
    passed = {
        name: os.path.realpath(os.environ[name]) for name in _PASSED_SETTINGS if os.getenv(name)
    }
    local = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    try:
        ray.init(
            address,
            log_to_driver=False,
            logging_level="error",
            runtime_env={"env_vars": passed},
            **(local if address == "local" else {}),
        )
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise ExplorerError(f"No Ray cluster answers at {address}.") from error
    return ray


def _perform_shared(store: Store, run: Run, step: Step) -> None:
    if not run.manifest.exists():
        raise ExplorerError(f"A worker cannot see {store.root}. Mount it on every node.")
    perform(store, run, step)


def _perform_with_model(store: Store, run: Run, step: Step) -> None:
    """Ray keeps one `max_calls` for each function, so model steps have their own."""
    _perform_shared(store, run, step)


def _pass_on(finished: Future[None], outcome: Future[None]) -> None:
    """Ray wraps a task's error in a traceback. Users should see the error itself."""
    if error := finished.exception():
        lost = ExplorerError(f"Ray could not finish a step: {str(error).partition(chr(10))[0]}")
        outcome.set_exception(getattr(error, "cause", None) or lost)
    else:
        outcome.set_result(None)
