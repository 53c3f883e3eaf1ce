"""The Mechanism page's exhibits. Each is None where its part has not been computed."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.panels import Measure, named_axis
from explorer.charts.theme import BENIGN, HARMFUL, NEUTRAL, literal, new_figure, translucent
from explorer.mechanism import results
from explorer.probes.queries import Probe
from explorer.probes.titles import about, about_probe
from explorer.store.runs import Run

# See-through in the middle, so that it suits both themes.
_SIGNED = [
    [0, translucent(BENIGN, 0.9)],
    [0.5, translucent(NEUTRAL, 0.05)],
    [1, translucent(HARMFUL, 0.9)],
]
# One MLP often writes ten times as much as any head, so small shares get much of the colour.
_STEEP = sorted([*_SIGNED, [0.45, translucent(BENIGN, 0.4)], [0.55, translucent(HARMFUL, 0.4)]])
_SHOWN_PARTS, _LONGEST_TOKEN = 8, 14
_SHARE = Measure("share", "Share of the gap", format=".1%")
_KINDS = {
    "embedding": "Embedding",
    "head": "Attention heads",
    "mlp": "MLPs",
    "block": "Whole blocks",
}
_OUTDATED_LENS = (
    " These logits were stored without this model's cap or scale, so only their order is right. "
    "`harm-explorer mechanism vocabulary` computes them again, on a run of your own."
)


def token_title(token: str) -> str:
    """Its spaces and line breaks made visible."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in token.replace(" ", "␣"))


def vocabulary(run: Run, probe: Probe, narrow: bool = False) -> Exhibit | None:
    if (found := results.vocabulary(run, probe)).empty:
        return None
    shown = 2 if narrow else 5
    rows = found[found["rank"] <= shown]
    column = rows["rank"] - 1 + (rows["side"] == "suppresses") * shown
    cells = rows.assign(column=column).pivot(index="layer", columns="column", values="logit")
    titles = rows["token"].map(token_title)
    figure = new_figure(None, "Layer", 70 + 21 * run.shape.layers)
    # Pale cells keep the tokens legible.
    _add_cells(figure, cells.to_numpy(), 1.8 * cells.abs().max(axis=None), hoverinfo="skip")
    figure.add_scatter(
        x=column,
        y=rows["layer"],
        mode="text",
        text=[literal(one[:_LONGEST_TOKEN]) for one in titles],
        textfont={"size": 12},
        hovertext=[f"{literal(t)}: {v:+.2f}" for t, v in zip(titles, rows["logit"], strict=True)],
        hoverinfo="text",
    )
    sides = {
        "tickvals": [(shown - 1) / 2, (3 * shown - 1) / 2],
        "ticktext": ["<b>Promotes</b>", "<b>Suppresses</b>"],
        "side": "top",
    }
    across = sides | {"range": [-0.5, 2 * shown - 0.5], "showgrid": False}
    down = named_axis([*map(str, range(run.shape.layers))], down=True)
    figure.update_layout(xaxis=across, yaxis=down, showlegend=False, margin_t=30)
    _outline_row(figure, probe.layer)
    here = found[found["layer"] == probe.layer].assign(
        token=lambda rows: rows["token"].map(token_title)
    )
    return Exhibit(
        "Tokens that the direction promotes and suppresses",
        "Each row reads that layer's direction as if it were the model's output, through the final "
        "norm and the unembedding. Late layers read best, since the blocks in between are skipped. "
        "␣ is a space." + _OUTDATED_LENS * results.lens_is_outdated(run, probe),
        about([run], probe.protocol, probe.strategy),
        found,
        figure,
        pd.DataFrame(
            {
                "": f"{str(side).capitalize()}, layer {probe.layer}",
                "Tokens": "  ".join(part["token"]),
            }
            for side, part in here.groupby("side")
        ),
    )


def token_projections(run: Run, probe: Probe, rows: pd.DataFrame) -> Exhibit:
    """`rows` come from `results.by_token_and_layer`."""
    relative, projection = (
        rows.pivot(index="layer", columns="place", values=name).to_numpy()
        for name in ("relative", "projection")
    )
    tokens = [token_title(one) for one in rows.drop_duplicates("place")["token"]]
    figure = new_figure(None, "Layer", 150 + 11 * run.shape.layers)
    hover = "%{x}, layer %{y}<br>Projection %{customdata:.3g}: %{z:+.2f} gaps<extra></extra>"
    _add_cells(figure, relative, 1.5, customdata=projection, hovertemplate=hover)
    across = named_axis(tokens) | {"tickangle": -45}
    across["ticktext"] = [literal(one) for one in tokens]
    down = _layer_axis(run.shape.layers) | {"dtick": 5}
    figure.update_layout(xaxis=across, yaxis=down, margin={"t": 10, "b": 90})
    _outline_row(figure, probe.layer)
    return Exhibit(
        "A prompt's tokens along the direction",
        f"Orange tokens lie further towards the {run.classes.positive} side than the prompt's "
        "median token at that layer, and blue ones less far. Full colour is 1.5 times the gap "
        "between the classes.",
        about([run], probe.protocol, probe.strategy),
        rows,
        figure,
    )


def attribution(run: Run, probe: Probe) -> Exhibit | None:
    if (found := results.attribution(run, probe)).empty:
        return None
    rows = found.assign(part=[_part_title(row) for row in found.itertuples()])
    columns = [_column_title(row) for row in found.itertuples()]
    names = sorted(dict.fromkeys(columns), key=lambda name: (name.isdigit(), name == "MLP"))
    cells = rows.assign(column=columns).pivot(index="block", columns="column")
    figure = new_figure("Attention head", "Block", max(240, 110 + 16 * len(cells)))
    hovers = cells["part"][names].to_numpy()
    _add_cells(
        figure,
        cells["share"][names].to_numpy(float),
        rows["share"].abs().max(),
        customdata=np.where(pd.isna(hovers), "", hovers),
        hovertemplate="%{customdata}: %{z:+.1%}<extra></extra>",
        colorscale=_STEEP,
        showscale=True,
        colorbar={"tickformat": "+.0%", "thickness": 12, "outlinewidth": 0},
    )
    down = _layer_axis(len(cells)) | {"dtick": 1 if len(cells) < 12 else 2}
    figure.update_layout(xaxis=named_axis(names), yaxis=down, margin_t=10)
    totals = rows.groupby("kind", sort=False)["share"].sum()
    notes = [
        f"The parts add up to the whole gap, {rows['contribution'].sum():.3g}. "
        + ", ".join(f"{_KINDS[kind]}: {_SHARE.number(share)}" for kind, share in totals.items())
        + "."
    ]
    if "block" in totals:
        notes.append(
            "A block stands whole where its heads and MLP do not add up to what it writes."
        )
    largest = rows.loc[rows["contribution"].abs().nlargest(_SHOWN_PARTS).index]
    return Exhibit(
        "What writes the gap between the classes",
        f"Each cell is one part's share of the gap along the direction at layer {probe.layer}, on "
        "the fit prompts. Orange parts push the classes apart, and blue ones pull them together.",
        about_probe(run, probe),
        found,
        figure,
        set_table(largest, {"part": "Part", "contribution": "Contribution"}, _SHARE),
        notes,
    )


def _part_title(row: tuple) -> str:
    kind, block, head = row[1:4]
    titles = {"head": f"Block {block}, head {head}", "mlp": f"Block {block}, MLP"}
    return titles.get(kind, "Embedding" if kind == "embedding" else f"Block {block}")


def _column_title(row: tuple) -> str:
    kind, _, head = row[1:4]
    return {"embedding": "Emb.", "mlp": "MLP", "block": "Block"}.get(kind, str(head))


def _add_cells(figure: go.Figure, values: np.ndarray, reach: float, **looks: object) -> None:
    shading = {"zmin": -reach, "zmax": reach, "colorscale": _SIGNED, "showscale": False}
    figure.add_heatmap(z=values, xgap=1, ygap=1, hoverongaps=False, **shading | looks)


def _layer_axis(layers: int) -> dict[str, object]:
    return {"range": [layers - 0.5, -0.5], "dtick": 1, "showgrid": False}


def _outline_row(figure: go.Figure, layer: int | None) -> None:
    if layer is not None:
        row = {"xref": "x domain", "x0": 0, "x1": 1, "y0": layer - 0.5, "y1": layer + 0.5}
        figure.add_shape(row, type="rect", line={"color": NEUTRAL, "width": 1.5})
