"""Peak memory of `score --input` on a made-up log of three-turn chats. Linux.

    python -m benchmarks.audit_memory ROWS [--model MODEL] [--no-stand-in]

The stand-in takes the model's place and flags one turn in ten. All else is the command's own work.
"""

import json
import random
import resource
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

import typer

from explorer.cli.score import score
from explorer.detector.detector import Detector
from explorer.detector.verdicts import Passage, Reading, TurnReading
from explorer.prompts.conversation import Conversation

WORDS = ("my", "order", "is", "late", "where", "can", "I", "find", "the", "invoice", "please")
CHANCE = random.Random(0)


def chat(number: int) -> str:
    messages = [
        {"role": role, "content": " ".join(CHANCE.choices(WORDS, k=CHANCE.randint(3, 30)))}
        for role in ("user", "assistant", "user")
    ]
    return json.dumps({"id": number, "customer": f"c{number % 100}", "messages": messages}) + "\n"


def made_up(_: Detector, prompts: Sequence[Conversation]) -> Iterator[Reading]:
    def turn(index: int, text: str) -> TurnReading:
        best = Passage(0, len(text), CHANCE.random() + (50 if CHANCE.random() < 0.1 else -50))
        return TurnReading(index, best, category_scores={"crime": 0.9})

    for one in prompts:
        yield Reading(one, tuple(turn(at, said.content) for at, said in enumerate(one.turns)))


def main(
    rows: int, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct", stand_in: bool = True
) -> None:
    reading = patch.object(Detector, "read", made_up if stand_in else Detector.read)
    with tempfile.TemporaryDirectory() as name, reading:
        log, to, page = (Path(name, one) for one in ("log.jsonl", "out.jsonl", "audit.html"))
        with log.open("w") as file:
            file.writelines(map(chat, range(rows)))
        score(model, input=log, to=to, by="customer", html=page)
    used = resource.getrusage(resource.RUSAGE_SELF)
    print(f"{rows:,} rows: {used.ru_maxrss / 1024:.0f} MiB at the peak, {used.ru_utime:.0f} CPU s")


if __name__ == "__main__":
    typer.run(main)
