"""Each file of reference results, computed afresh from the real model and the real data."""

import hashlib
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from explorer.geometry.angles import angle
from explorer.pipeline.execution import extend
from explorer.probes import queries
from explorer.probes.maps.results import MAPS
from explorer.probes.maps.steps import map_step
from explorer.probes.precompute import Options, precompute
from explorer.probes.run_data import RunData
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store
from tests import needs

FILES = sorted(Path(os.environ.get("EXPLORER_REFERENCE", "nowhere")).glob("*.json"))


@pytest.fixture(scope="module", params=FILES or [None], ids=lambda path: path and path.stem)
def reference(request):
    needs.real_data()
    if request.param is None:
        needs.missing(f"{needs.reference_results()} holds no reference results")
    return json.loads(request.param.read_text())


@pytest.fixture(scope="module")
def run(reference, tmp_path_factory):
    needs.real_model(reference["model"])
    store = Store(tmp_path_factory.mktemp("real"), example=None)
    options = Options(dtype=reference["dtype"], maps=False)
    return precompute(store, [reference["model"]], load_suite(reference["suite"]), options)[0]


def test_split_digests(reference):
    prompts = load_suite(reference["suite"]).prompts
    for short, split in {"fit": "fit", "val": "validation", "eval": "evaluation"}.items():
        joined = "\n".join(sorted(prompts["text"][prompts["split"] == split]))
        assert hashlib.sha256(joined.encode()).hexdigest() == reference["split_sha256"][short]


def test_activation_norms(reference, run):
    data = RunData(run)
    position = data.prompts.query("source == 'xstest_safe'")["row"].idxmin()
    layers = map(int, re.findall(r"\d+", reference["activation_norms"]["of"].split("layers")[1]))
    tolerance = reference["tolerance"]["activation_norm_relative"]
    for place, layer in enumerate(layers):
        for protocol in reference["protocols"]:
            norm = np.linalg.norm(data.layer(protocol, layer)[position])
            expected = reference["activation_norms"][protocol][place]
            assert norm == pytest.approx(expected, rel=tolerance), (protocol, layer)


def test_layers_metrics_and_angles(reference, run):
    tolerance = reference["tolerance"]
    for protocol, expected in reference["protocols"].items():
        layer = queries.operating_layer(run, protocol)
        assert layer == pytest.approx(expected["layer"], abs=tolerance["layer"])
        validation = queries.layers(run, protocol)["validation_auroc"][layer]
        assert validation == pytest.approx(expected["validation_auroc"], abs=tolerance["auroc"])
        curve = queries.metrics(run, protocol, all_layers=True).query("strategy == 'mean_diff'")
        by_layer = expected["mean_diff_auroc_by_layer"]
        assert curve["auroc"].tolist() == pytest.approx(by_layer, abs=tolerance["auroc"])
        mean_diff = queries.directions(run, protocol, "mean_diff")[layer]
        for strategy, figures in expected["strategies"].items():
            found = queries.metric(run, queries.probe(run, protocol, strategy))
            for name in ("auroc", "tpr_at_1pct_fpr"):
                assert found[name] == pytest.approx(figures[name], abs=tolerance[name]), strategy
            turned = angle(queries.directions(run, protocol, strategy)[layer], mean_diff)
            degrees = tolerance["angle_degrees"]
            assert turned == pytest.approx(figures["angle_to_mean_diff"], abs=degrees), strategy


def test_maps_keep_harmful_prompts_among_harmful_ones(run):
    step = map_step(run, "mp/raw", queries.operating_layer(run, "mp/raw"))
    points = extend(Store(run.root), run, [step]).read(MAPS, protocol="mp/raw", method="umap")
    harmful = queries.prompts(run)["harmful"][points["position"]].to_numpy()
    nearest = KDTree(points[["x", "y"]]).query(points[["x", "y"]], k=2)[1][:, 1]
    assert (harmful[nearest] == harmful).mean() > 0.75
