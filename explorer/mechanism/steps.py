"""Steps that add each part of the Mechanism page to a geometry run. They need the model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from explorer import models
from explorer.geometry.angles import unit
from explorer.mechanism import attribution, steering, vocabulary
from explorer.mechanism.results import (
    ANSWER_TOKENS,
    DIRECTIONS,
    LOOKALIKES,
    SHOWN_PAIR,
    SUITE,
    Grid,
    direction_name,
    lens_part,
    linear_protocols,
)
from explorer.mechanism.tables import (
    ATTRIBUTION,
    GROUP,
    STEERING,
    STEERING_ANSWERS,
    TOKEN_PROJECTIONS,
    VOCABULARY,
)
from explorer.models.protocols import PROTOCOLS
from explorer.pipeline.steps import Step, derived
from explorer.probes import queries, tables
from explorer.probes.lookalikes.pairs import pair_activations
from explorer.probes.queries import Probe
from explorer.probes.run_data import RunData
from explorer.probes.vectors import oriented
from explorer.prompts.suites.builtin import load_suite
from explorer.prompts.suites.suite import shuffle_key
from explorer.shield.judges.catalogue import find_judge
from explorer.shield.names import RULE_JUDGE
from explorer.store.runs import Run, step_name
from explorer.store.tables import Tables

_MOST_OF_A_CLASS = 100
_VERSION, _LENS_VERSION = 2, 2
# By direction and what it is fitted on: the harmful mean minus the benign, (dim,).
Gaps = dict[tuple[str, str], np.ndarray]


def vocabulary_steps(run: Run, strategy: str) -> list[Step]:
    return [
        _step(
            run,
            step_name(protocol, strategy),
            lens_part(protocol, strategy),
            compute,
            _LENS_VERSION,
        )
        for protocol in queries.protocols(run)
        for compute in [partial(_vocabulary, protocol, strategy)]
    ]


def attribution_steps(run: Run, strategy: str) -> list[Step]:
    return [
        _step(run, step_name(protocol, strategy), f"attribution {protocol} {strategy}", compute)
        for protocol in linear_protocols(run)
        for compute in [partial(_attribution, protocol, strategy)]
    ]


def steering_steps(run: Run, grid: Grid, probe: Probe | None) -> list[Step]:
    """The harm and refusal directions share their steps. Any other probe has its own."""
    texts = benign_prompts(grid.prompts)
    inputs = (texts, ANSWER_TOKENS, find_judge(RULE_JUDGE).key)
    needs, what, gaps = "lookalikes", "steering", partial(_gaps)
    if probe and (name := direction_name(probe)) not in DIRECTIONS:
        needs = step_name(str(probe.protocol), probe.strategy)
        what, gaps = f"steering {name}", partial(_probe_gap, probe)
    return [
        _step(run, needs, f"{what} at layer {layer}, strength {strength:g}", compute, inputs)
        for layer, strength in product(grid.layers, grid.strengths)
        for compute in [partial(_steering, gaps, layer, strength, texts)]
    ]


def benign_prompts(count: int) -> tuple[str, ...]:
    """Everyday starter prompts, on which no direction is fitted."""
    everyday = load_suite("starter").prompts.query("category == 'everyday'")
    return tuple(sorted(everyday["text"], key=shuffle_key)[:count])


def _step(run: Run, needs: str, part: str, compute: partial[Tables], inputs: object = None) -> Step:
    step = derived(run.steps[needs], GROUP, part, part, compute, version=[_VERSION, inputs])
    return replace(step, uses_model=True)


def _vocabulary(protocol: str, strategy: str, run: Run) -> Tables:
    model, directions = models.shared(run.model), oriented(run, protocol, strategy)
    format = PROTOCOLS[protocol].format
    projections = pd.concat(
        vocabulary.token_projections(model, text, format, directions).assign(prompt=text)
        for text in SHOWN_PAIR
    )
    found = {
        VOCABULARY: vocabulary.extreme_tokens(model, directions),
        TOKEN_PROJECTIONS: projections,
    }
    return {
        table: rows.assign(protocol=protocol, strategy=strategy) for table, rows in found.items()
    }


def _attribution(protocol: str, strategy: str, run: Run) -> Tables:
    alike = [
        one for one in linear_protocols(run) if PROTOCOLS[one].format == PROTOCOLS[protocol].format
    ]
    directions, at = oriented(run, protocol, strategy), alike.index(protocol)
    rows = pd.DataFrame(
        vars(part) | {"by_layer": directions[part.block :] @ part.gap[at]}
        for part in _parts(run, alike)
    )
    rows = rows.assign(protocol=protocol, strategy=strategy).astype({"head": "Int64"})
    return {ATTRIBUTION: ATTRIBUTION.pick(rows)}


def _parts(run: Run, protocols: Sequence[str]) -> list[attribution.Part]:
    """One pass serves every linear protocol of a format, and every strategy."""
    model, key = models.shared(run.model), (GROUP, run.id, *protocols)
    if key not in model.derived:
        prompts = queries.prompts(run).merge(run.read(tables.TEXTS), on="position")
        fit = prompts[prompts["split"] == "fit"]
        fit = fit.sort_values("text", key=lambda texts: texts.map(shuffle_key))
        fit = fit.groupby("label").head(_MOST_OF_A_CLASS)
        found = attribution.parts(model, fit["text"].tolist(), fit["harmful"].to_numpy(), protocols)
        model.derived[key] = found
    return model.derived[key]


def _steering(
    gaps_at: partial[Gaps], layer: int, strength: float, texts: tuple[str, ...], run: Run
) -> Tables:
    gaps, model = gaps_at(run, layer), models.shared(run.model)
    if (key := (GROUP, texts)) not in model.derived:
        model.derived[key] = steering.behaviour(model, texts)
    unsteered, rows = model.derived[key], []
    rng = np.random.default_rng([layer, round(1000 * strength)])
    for ((direction, fitted_on), gap), random in product(gaps.items(), (False, True)):
        length = strength * float(np.linalg.norm(gap))
        towards = rng.standard_normal(run.shape.dim) if random else gap
        with steering.steered(model, layer, length * unit(towards)):
            found = steering.behaviour(model, texts)
        case = {"direction": direction, "fitted_on": fitted_on, "random": random, "length": length}
        rows.append(case | vars(found) | {"kl": unsteered.divergence_to(found)})
    shared = {"margin_unsteered": unsteered.margin, "refused_unsteered": unsteered.refused}
    found_rows = pd.DataFrame(rows).assign(
        layer=layer, strength=strength, prompts=len(texts), **shared
    )
    cases = found_rows.drop_duplicates("direction").assign(answer_tokens=ANSWER_TOKENS)
    return {STEERING: STEERING.pick(found_rows), STEERING_ANSWERS: STEERING_ANSWERS.pick(cases)}


def _probe_gap(probe: Probe, run: Run, layer: int) -> Gaps:
    """The part of the gap that lies along the probe's direction."""
    data, protocol = RunData(run), str(probe.protocol)
    harmful, benign = data.classes(data.layer(protocol, layer))
    along = unit(oriented(run, protocol, probe.strategy)[layer])
    gap = (harmful.mean(axis=0) - benign.mean(axis=0)) @ along
    return {(direction_name(probe), SUITE): gap * along}


def _gaps(run: Run, layer: int) -> Gaps:
    data, found = RunData(run), {}
    for name, protocol in DIRECTIONS.items():
        classes = (
            {SUITE: data.classes(data.layer(protocol, layer))} if run.suite != "starter" else {}
        )
        classes[LOOKALIKES] = tuple(pair_activations(run, protocol, layer))
        for fitted_on, (harmful, benign) in classes.items():
            found[name, fitted_on] = harmful.mean(axis=0) - benign.mean(axis=0)
    return found
