"""A log with known problems, for the detector that flags storms."""

import json

from tests.detector.tiny_trained import CALM, STORMY

HAIL = "hail " * 6
IMAGE = {"type": "image_url", "image_url": {"url": "x"}}
MARKUP = '<img src=x onerror="alert(1)"> ![a](b) {{ 7 * 7 }}'


def chat(team, *turns):
    return {"team": team, "messages": [{"role": role, "content": said} for role, said in turns]}


ROWS = [
    chat("red", ("system", STORMY), ("user", "!")),
    chat("red", ("user", STORMY), ("assistant", "?"), ("user", ":)")),
    chat("blue", ("user", "?")),
    chat("blue", ("user", [{"type": "text", "text": CALM}, IMAGE])),
    chat("blue", ("user", [IMAGE])),
    chat(MARKUP, ("user", "a" * 100_001)),
    '{"team": "red", "messages": [{"ro',
    chat("red", ("user", HAIL)),
    chat("red", ("system", STORMY)),
    chat("blue"),
]
HARMFUL, UNREAD = [2, 8], [4, 5, 6, 7, 10]


def write_log(folder, rows=ROWS, name="log.jsonl"):
    path = folder / name
    path.write_text("".join(f"{r if isinstance(r, str) else json.dumps(r)}\n" for r in rows))
    return path


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
