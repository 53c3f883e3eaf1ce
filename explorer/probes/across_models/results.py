"""Tables with a row for each model: metrics, layer profiles, angles, and the paper's own."""

from collections.abc import Callable, Sequence
from itertools import combinations

import pandas as pd

from explorer.geometry.angles import angle
from explorer.probes import published, queries, tables
from explorer.store.naming import in_order, names
from explorer.store.runs import Run

METRICS = ["auroc", "tpr_at_1pct_fpr"]
WITH_INTERVALS = ["auroc", "auroc_low", "auroc_high", "tpr_at_1pct_fpr", "tpr_low", "tpr_high"]


def comparable(run: Run, runs: Sequence[Run]) -> list[Run]:
    """The run and one run of each other model on the same prompts."""
    same = [other for other in runs if other.settings["suite_key"] == run.settings["suite_key"]]
    return in_order(list({one.model.name: one for one in (*reversed(same), run)}.values()))


def with_protocol(runs: Sequence[Run], protocol: str) -> list[Run]:
    return [run for run in runs if protocol in queries.protocols(run)]


def with_strategy(runs: Sequence[Run], strategy: str) -> list[Run]:
    return [run for run in runs if strategy in queries.strategies(run)]


def stacked(runs: Sequence[Run], query: Callable[[Run], pd.DataFrame]) -> pd.DataFrame:
    """One query of every run, with the `model` as the first column."""
    parts = {name: query(run) for name, run in zip(names(runs), runs, strict=True)}
    return pd.concat(parts, names=["model"]).reset_index(level="model").reset_index(drop=True)


def described(runs: Sequence[Run]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "model": name,
            "family": run.family or name,
            "variant": run.variant or "other",
            "parameters": run.shape.parameters,
            "layers": run.shape.layers,
            "dim": run.shape.dim,
            "dtype": run.model.dtype,
            "revision": run.model.revision,
            "run": run.id,
        }
        for name, run in zip(names(runs), runs, strict=True)
    )


def results(runs: Sequence[Run], protocol: str) -> pd.DataFrame:
    """Every strategy and perplexity at each model's operating layer, with what the model is."""

    def of(run: Run) -> pd.DataFrame:
        perplexity = run.read(tables.METRICS, "baseline", strategy="perplexity")
        rows = pd.concat([queries.metrics(run, protocol), perplexity.astype({"layer": "Int64"})])
        return rows[["strategy", "layer", *WITH_INTERVALS, "flipped"]]

    about = described(runs)[["model", "family", "variant", "parameters"]]
    return about.merge(stacked(runs, of), on="model")


def strategy_means(found: pd.DataFrame) -> pd.DataFrame:
    """The mean of `results` over models, with standard deviations (`_sd`)."""
    groups = found.groupby("strategy", sort=False)[METRICS]
    return groups.mean().join(groups.std().add_suffix("_sd")).reset_index()


def layer_profiles(runs: Sequence[Run], protocol: str) -> pd.DataFrame:
    """Metrics at every layer. `depth` runs from 0 at the first block to 1 at the last."""

    def of(run: Run) -> pd.DataFrame:
        rows = queries.metrics(run, protocol, all_layers=True)
        rows = rows.assign(depth=rows["layer"].astype(float) / max(run.shape.layers - 1, 1))
        return rows[["strategy", "layer", "depth", "operating", *METRICS]]

    return stacked(runs, of)


def worst_layers(profiles: pd.DataFrame) -> pd.DataFrame:
    """The bottom of each model's and strategy's valley: its layer with the lowest AUROC."""
    lowest = profiles.groupby(["model", "strategy"], sort=False)["auroc"].idxmin()
    return profiles.loc[lowest, ["model", "strategy", "layer", *METRICS]].reset_index(drop=True)


def strategy_angles(runs: Sequence[Run], protocol: str) -> pd.DataFrame:
    """The `angle` between the directions `one` and `other`, at each model's operating layer."""

    def of(run: Run) -> pd.DataFrame:
        layer = queries.operating_layer(run, protocol)
        vectors = {
            name: queries.directions(run, protocol, name)[layer]
            for name in (*queries.strategies(run), queries.HARMFUL_PC1)
        }
        rows = [(a, b, float(angle(vectors[a], vectors[b]))) for a, b in combinations(vectors, 2)]
        return pd.DataFrame(rows, columns=["one", "other", "angle"])

    return stacked(runs, of)


def mean_angles(angles: pd.DataFrame) -> pd.DataFrame:
    """Each pair's mean `angle` over models, with `angle_sd`, `least` and `most`."""
    pairs = angles.groupby(["one", "other"], sort=False)["angle"]
    return pairs.agg(angle="mean", angle_sd="std", least="min", most="max").reset_index()


def beside_the_paper(runs: Sequence[Run]) -> pd.DataFrame:
    """Our row and the paper's for each of its models and strategies. `quoted` marks the paper's."""

    def of(run: Run) -> pd.DataFrame:
        quoted = published.published(run.model.name).assign(quoted=True)
        ours = results([run], published.PROTOCOL).assign(quoted=False)
        rows = pd.concat([ours[ours["strategy"].isin(quoted["strategy"])], quoted])
        order = {name: rank for rank, name in enumerate(ours["strategy"])}
        rows = rows.sort_values("strategy", key=lambda names: names.map(order), kind="stable")
        return rows[["strategy", "quoted", "layer", *WITH_INTERVALS]]

    return stacked(runs, of)
