"""What the app's pages show for one model and probe, under the pages' own titles."""

from collections.abc import Iterator

from explorer.charts.exhibit import Exhibit
from explorer.charts.wording import in_own_words
from explorer.mechanism import results as mechanism
from explorer.mechanism.section import exhibits as mechanism_exhibits
from explorer.probes import layers
from explorer.probes.across_models import figures as models
from explorer.probes.across_models import results as across_models
from explorer.probes.angles import figures as angles
from explorer.probes.baselines import figures as baselines
from explorer.probes.comparison import figures as comparison
from explorer.probes.generalisation import figures as generalisation
from explorer.probes.kind import GEOMETRY
from explorer.probes.lookalikes.figures import lookalikes
from explorer.probes.maps.figures import by_label
from explorer.probes.queries import Probe
from explorer.probes.ranking.figures import ranking
from explorer.probes.refit import figures as refits
from explorer.probes.separation import figures as separation
from explorer.prompts.suites.suite import LABELS
from explorer.shield.figures.section import section as safety_edits
from explorer.shield.kind import SHIELD
from explorer.store.folder import Store
from explorer.store.runs import Run


def exhibits_of(store: Store, run: Run, probe: Probe) -> list[Exhibit]:
    found = [in_own_words(one, run.classes) for one in _geometry(store, run, probe) if one]
    edited = [one for one in store.runs(SHIELD) if one.model.name == run.model.name]
    return found + (safety_edits(edited[0]).exhibits if edited else [])


def _geometry(store: Store, run: Run, probe: Probe) -> Iterator[Exhibit | None]:
    protocol, strategy, layer = probe.protocol, probe.strategy, probe.layer
    assert protocol is not None and layer is not None
    refusal = mechanism.checked_probe(run, None, "mean_diff")
    yield lookalikes(run)
    yield ranking(run, protocol)
    yield layers.every_layer(run, probe)
    yield layers.validation(run, protocol)
    yield separation.histogram(run, probe)
    yield separation.roc(run, probe)
    yield angles.across_strategies(run, protocol, layer)
    yield angles.across_protocols(run, strategy, layer)
    yield angles.across_layers(run, protocol, strategy)
    yield by_label(run, probe)
    yield from mechanism_exhibits(run, refusal if mechanism.vocabulary(run, probe).empty else probe)
    yield comparison.every_layer(run, probe, refusal)
    yield comparison.matched_scores(run, probe, refusal)
    yield generalisation.sources(run, probe)
    yield from (generalisation.categories(run, probe, label) for label in LABELS)
    yield generalisation.fit_sizes([run], protocol)
    yield refits.one_case(run, protocol, layer, protocol)
    yield baselines.overall(run, protocol)
    yield baselines.by_source(run, protocol)
    others = across_models.comparable(run, store.runs(GEOMETRY))
    others = across_models.with_strategy(across_models.with_protocol(others, protocol), strategy)
    yield models.strategies(others, protocol)
    yield models.auroc_against_tpr(others, protocol)
    yield models.depth_profiles(others, protocol, strategy)
    yield models.by_size(others, protocol, strategy)
