"""The options that several `shield` commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from explorer.shield.conditions import ALL, CONDITIONS
from explorer.shield.presets import PRESETS

Preset = Annotated[str | None, typer.Option(help=f"{', '.join(PRESETS)}. quick, unless given.")]
RunPreset = Annotated[str | None, typer.Option("--preset", help="The run's preset.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file that amends the preset.")]
Starter = Annotated[
    bool, typer.Option("--starter", help="Use the starter prompts, and download no data.")
]
Dtype = Annotated[
    Literal["float32", "bfloat16"] | None,
    typer.Option(help="bfloat16 on a CUDA GPU and float32 elsewhere, unless given."),
]
Conditions = Annotated[
    list[str] | None,
    typer.Option(
        help=f"Also measure as deployed: {', '.join([*CONDITIONS][1:])} or {ALL}. Repeatable."
    ),
]
