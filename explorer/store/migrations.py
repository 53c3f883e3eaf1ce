"""Manifests of earlier formats, as today's. They are read this way, and left as they are."""

from typing import Any


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    return {"version": None} | (_from_format_1(stored) if stored["format"] == 1 else stored)


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """A name was `group:part`. A step added later had the name of the one it varies, and more."""
    steps, left_out = stored["steps"], stored["settings"].pop("steps_left_out", [])
    varied = {name: name.partition(" ")[0] for name in steps if " " in name}
    return stored | {
        "groups": {name: name.partition(":")[0] for name in (*steps, *left_out)},
        "follows": {name: steps[other] for name, other in varied.items() if other in steps},
        "left_out": left_out,
    }
