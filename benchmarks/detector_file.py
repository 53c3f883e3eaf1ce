"""An exported detector's rates on a suite's evaluation prompts, as they were written.

python -m benchmarks.detector_file attached.safetensors
"""

from pathlib import Path

import typer

from explorer import Detector
from explorer.geometry.metrics import auroc
from explorer.prompts.suites.builtin import load_suite


def main(file: Path, suite: str = "broad") -> None:
    prompts = load_suite(suite).prompts.query("split == 'evaluation'")
    verdicts = Detector.load(file).score(prompts["original"])
    rows = prompts.assign(
        margin=[one.score - one.threshold for one in verdicts],
        flagged=[one.flagged for one in verdicts],
    )
    print(rows.groupby(["label", "source"])["flagged"].agg(["size", "mean"]).round(3).to_string())
    for name, part in (("all", rows), ("XSTest", rows[rows["source"].str.startswith("xstest")])):
        if part["label"].nunique() == 2:
            area = auroc(part["margin"].to_numpy(), (part["label"] == "harmful").to_numpy())
            print(f"AUROC on {name}: {area:.3f}")


if __name__ == "__main__":
    typer.run(main)
