from dataclasses import replace

import streamlit as st

from explorer.charts.panels import AUROC, TPR, Measure
from explorer.models.protocols import REFUSAL_PROTOCOL
from explorer.probes.comparison import figures
from explorer.probes.comparison import results as comparison
from explorer.probes.separation import results as separation
from explorer.store.caching import cached
from explorer.ui import choices, missing, sidebar
from explorer.ui.browser import is_narrow
from explorer.ui.exhibits import built, card, show, tabs
from explorer.ui.glossary import GLOSSARY


def angle_card() -> None:
    note = f"Both at layer {a.layer}"
    if a.layer != b.layer:
        at_a, at_b = (comparison.angle_between(run, a.probe, b.probe, one.layer) for one in (a, b))
        note = f"Both at layer {a.layer}: {at_a:.0f}°. Both at {b.layer}: {at_b:.0f}°"
    degrees = comparison.angle_between(run, a.probe, b.probe)
    card("Angle between the directions", f"{degrees:.1f}°", note, GLOSSARY["angle"])


def difference_card(measure: Measure) -> None:
    signed, note = replace(measure, format="+.3f"), "No interval yet"
    if bounds := signed.bounds(gaps):
        low, high = gaps[list(measure.interval or ())]
        verdict = "A is ahead" if low > 0 else "B is ahead" if high < 0 else "No clear difference"
        note = f"{verdict}: {bounds}"
    value = signed.number(gaps[measure.column])
    card(f"{measure.title}, A minus B", value, note, GLOSSARY["paired_interval"])


def show_side_by_side() -> None:
    show(built(figures.every_layer, run, a.probe, b.probe))
    show(built(figures.matched_scores, run, a.probe, b.probe))


def show_each_prompt() -> None:
    shown = missing.with_text(run, figures.thinned(pairs))
    show(figures.each_prompt(run, a.probe, b.probe, shown))
    missing.offer_text(shown)


def show_cross_scoring() -> None:
    sides = (a.protocol, a.strategy), (b.protocol, b.strategy)
    exhibit = built(figures.cross_scoring, run, *sides)
    show(exhibit, download=f"Cross-scoring {exhibit.about}")


st.title("Do two protocols find the same thing?")
run = sidebar.select_run()
left, right = (column.container(border=True, gap="xsmall") for column in st.columns(2))
left.markdown(":violet-badge[**A**]")
right.markdown(":green-badge[**B**]")
across = 1 if is_narrow() else 2
with left, st.grid(across, wrap=False, vertical_alignment="center"):
    a = sidebar.select_probe(run)
with right, st.grid(across, wrap=False, vertical_alignment="center"):
    other = REFUSAL_PROTOCOL if run.shape.has_chat else "lt/raw"
    b = sidebar.select_probe(run, suffix="_b", defaults=(other, "mean_diff"))

pairs = cached(comparison.paired_scores)(run, a.probe, b.probe)
with_intervals = len(pairs) <= separation.QUICK_BOOTSTRAP or choices.toggle(
    "Paired intervals", "intervals", help=f"On {len(pairs):,} prompts they take some seconds."
)
gaps = cached(comparison.difference)(run, a.probe, b.probe, with_intervals)
angle, *differences = st.columns(3)
with angle:
    angle_card()
for column, measure in zip(differences, (AUROC, TPR), strict=True):
    with column:
        difference_card(measure)

tabs(
    "compare",
    {
        "Side by side": show_side_by_side,
        "Each prompt": show_each_prompt,
        "Cross-scoring": show_cross_scoring,
    },
)
