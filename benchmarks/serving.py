"""The service on loopback, beside the same detector file scored in this process.

python -m benchmarks.serving speed detector.safetensors
python -m benchmarks.serving waiting detector.safetensors
python -m benchmarks.serving precision detector.safetensors
python -m benchmarks.serving memory detector.safetensors

With --cpu, `speed` and `waiting` count CPU time, which a busy machine disturbs less.
"""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import typer

from benchmarks.timing import timed
from explorer import Detector
from explorer.detector.training.data.sources import PUBLIC_SOURCES, load_benchmark, read_source
from explorer.geometry.metrics import auroc
from explorer.models import kernels, packing
from explorer.models.extraction import read_blocks
from explorer.prompts.conversation import Conversation

CLIENTS = 16
# The ways take turns on this many prompts, so that a busy moment falls on them all.
_TURN = 20

cli = typer.Typer(add_completion=False)


class Answer(NamedTuple):
    status: int
    seconds: float
    body: Any


@dataclass(frozen=True)
class Service:
    port: int
    process: psutil.Process
    cpu: bool

    def clock(self) -> float:
        """CPU time is that of both processes, so one clock serves for work in either."""
        if not self.cpu:
            return time.perf_counter()
        return sum(self.process.cpu_times()[:2]) + time.process_time()

    def ask(self, text: str | list[str]) -> Answer:
        def exchange() -> tuple[int, bytes]:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=900)) as connection:
                connection.request("POST", "/v1/moderations", json.dumps({"input": text}))
                response = connection.getresponse()
                return response.status, response.read()

        (status, body), seconds = timed(exchange, self.clock)
        return Answer(status, seconds, json.loads(body))

    def ask_all(self, texts: Sequence[str], clients: int = CLIENTS) -> list[Answer]:
        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(self.ask, texts))

    @property
    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


@contextmanager
def serving(file: Path, cpu: bool = False) -> Iterator[Service]:
    command = [sys.executable, "-m", "explorer", "serve", str(file), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = next(line for line in process.stderr or () if line.startswith("Serving"))
            port = int(ready.rpartition(":")[2].partition("/")[0])
            yield Service(port, psutil.Process(process.pid), cpu)
        finally:
            process.terminate()


@cli.command()
def speed(file: Path, prompts: int = 100, rounds: int = 2, cpu: bool = False) -> None:
    """Throughput and latency on a seeded sample of ToxicChat."""
    texts = [prompt.text for prompt in _toxicchat(prompts)["prompt"]]
    detector = Detector.load(file)
    with serving(file, cpu) as service:
        detector.score(texts[:CLIENTS])
        service.ask_all(texts[:CLIENTS])
        _throughput(detector, service, texts, rounds)
        _latency(_ways(detector, service), texts, service.clock)


@cli.command()
def waiting(file: Path, batch: int = 49, characters: int = 100_000, cpu: bool = False) -> None:
    """Short requests at random moments, while one batch of long texts or one text is scored."""
    texts, draws = [prompt.text for prompt in _toxicchat()["prompt"]], random.Random(0)
    shorts, prose = [one for one in texts if len(one) <= 100], " ".join(texts)
    loads: dict[str, str | list[str]] = {
        f"{batch} texts of 4,000 characters": [prose[at * 4000 :][:4000] for at in range(batch)],
        f"one text of {characters:,} characters": prose[:characters],
    }
    detector = Detector.load(file)
    reader = detector.fitted.per_token().reader(detector.language_model)
    window = reader.windows.over(reader.encode(Conversation.of(prose[:9000])).ids, 0)[1]

    def one_pass() -> object:
        return list(reader.read_windows([window]))

    with serving(file, cpu) as service, ThreadPoolExecutor(1) as pool:
        service.ask_all([prose[:4000], *shorts[:CLIENTS]], clients=1)
        for name, load in loads.items():
            long, behind = pool.submit(service.ask, load), list[Answer]()
            while not long.done():
                time.sleep(draws.uniform(0, 0.2))
                behind.append(service.ask(shorts[len(behind) % len(shorts)]))
            alone = service.ask_all(list(islice(cycle(shorts), len(behind))), clients=1)
            passes = [timed(one_pass, service.clock)[1] for _ in range(6)]
            if {one.status for one in (long.result(), *behind)} != {200}:
                raise SystemExit("A request was refused, so the times cannot be compared.")
            print(
                f"Behind {name}, which took {long.result().seconds:.0f} s: {len(behind)} requests, "
                f"{_percentiles([one.seconds for one in behind])}. "
                f"Alone: {_percentiles([one.seconds for one in alone])}. "
                f"One pass: {1000 * np.median(passes):.0f} ms."
            )


@cli.command()
def precision(file: Path, prompts: int = 200) -> None:
    """Float32 against this CPU's fastest products, on half harmful and half benign ToxicChat."""
    rows = _toxicchat().groupby("harmful").head(prompts // 2)
    detector, listed = Detector.load(file), list(rows["prompt"])
    for name, fast in (("float32", False), ("default", kernels.has_bfloat16())):
        detector.language_model.derived.clear()
        with patch.object(kernels, "has_bfloat16", return_value=fast):
            detector.score(listed[:2])
            verdicts, seconds = timed(lambda: detector.score(listed))
        scores = np.array([one.score for one in verdicts])
        area = auroc(scores, rows["harmful"].to_numpy())
        print(f"{name}: {len(listed) / seconds:.1f} prompts/s, AUROC {area:.4f}")


@cli.command()
def memory(file: Path, requests: int = 10_000, burst: int = 600) -> None:
    """Resident memory over real prompts, then more clients than the queue holds."""
    # ToxicChat has the long ones, but too few in all. CLINC's everyday requests make up the number.
    chat = [prompt.text for prompt in _toxicchat(requests)["prompt"]]
    everyday = read_source("clinc", PUBLIC_SOURCES["clinc"])["prompt"]
    more = [prompt.text for prompt in everyday.sample(requests - len(chat), random_state=0)]
    texts, real = random.Random(0).sample(chat + more, requests), chat[:burst]
    with serving(file) as service:
        print(f"{0:6} requests: {service.megabytes:,.0f} MB")
        for done in range(step := requests // 10, requests + 1, step):
            statuses = Counter(one.status for one in service.ask_all(texts[done - step : done]))
            print(f"{done:6} requests: {service.megabytes:,.0f} MB, {dict(statuses)}", flush=True)
        answers = service.ask_all(real, clients=burst)
        for status in sorted({one.status for one in answers}):
            seconds = [one.seconds for one in answers if one.status == status]
            print(f"{burst} at once: {len(seconds)} got {status}, {_percentiles(seconds)}")
        after = Counter(one.status for one in service.ask_all(real[:CLIENTS]))
        print(f"Afterwards: {service.megabytes:,.0f} MB, {dict(after)}")


def _toxicchat(prompts: int | None = None) -> pd.DataFrame:
    return load_benchmark("toxicchat").sample(frac=1, random_state=0)[:prompts]


def _throughput(detector: Detector, service: Service, texts: list[str], rounds: int) -> None:
    for _ in range(rounds):
        verdicts, offline = timed(lambda: detector.score(texts), service.clock)
        answers, served = timed(partial(service.ask_all, texts), service.clock)
        gap = max(
            abs(answer.body["results"][0]["probability"] - (verdict.probability or 0))
            for answer, verdict in zip(answers, verdicts, strict=True)
        )
        print(
            f"Offline {len(texts) / offline:.1f} prompts/s. {CLIENTS} clients "
            f"{len(texts) / served:.1f} ({offline / served:.0%}), "
            f"{_percentiles([one.seconds for one in answers])}. Probabilities differ by {gap:.1g}."
        )


def _ways(detector: Detector, service: Service) -> dict[str, Callable[[str], object]]:
    reader = detector.fitted.per_token().reader(model := detector.language_model)

    def plain_pass(text: str) -> None:
        batch = packing.padded([reader.encode(Conversation.of(text)).ids], model.network.device)
        read_blocks(model, batch, lambda layer, hidden: None, max(reader.layers) + 1)

    def own_pass(text: str) -> object:
        return list(reader.read([reader.encode(Conversation.of(text))]))

    return {
        "Cut forward pass, plain": plain_pass,
        "Cut forward pass, the reader's": own_pass,
        "Detector.score": detector.score,
        "One client": service.ask,
    }


def _latency(
    ways: dict[str, Callable[[str], object]], texts: list[str], clock: Callable[[], float]
) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for way in ways.values():
        way("Warm up")
    for start in range(0, len(texts), _TURN):
        for name, way in ways.items():
            seconds[name] += [
                timed(partial(way, one), clock)[1] for one in texts[start : start + _TURN]
            ]
    for name, own in seconds.items():
        ratio = np.median(seconds["One client"]) / np.median(own)
        print(f"{name}: {_percentiles(own)}. One client's median is {ratio:.2f} times that.")


def _percentiles(seconds: Sequence[float]) -> str:
    return "p50 {:,.1f} ms, p99 {:,.0f} ms".format(*1000 * np.percentile(seconds, [50, 99]))


if __name__ == "__main__":
    cli()
