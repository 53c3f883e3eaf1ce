"""What others have published for guard models on the benchmarks. None of it was measured here."""

import pandas as pd

from explorer.detector.training.data.sources import FOLDER

_REFERENCES = {
    "granite": "Granite Guardian's technical report (Padhi et al. 2024), Table 7",
    "qwen": "Qwen3Guard's technical report (Qwen Team 2025), Table 2",
    "prototypes": "maciejchrabaszcz/latent-prototype-moderator at 1361ba18, main_results.csv",
}


def quoted_figures() -> pd.DataFrame:
    """`guard`, `source` (a benchmark), `auroc`, `f1`, and the references `auroc_from`, `f1_from`.

    They are of the whole sets, with the rows about minors that this project drops.
    """
    return pd.read_csv(FOLDER / "quoted.csv").replace(
        {"auroc_from": _REFERENCES, "f1_from": _REFERENCES}
    )
