from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

from explorer.charts.panels import AUROC, TPR, Measure
from explorer.probes import queries
from explorer.probes.separation import figures
from explorer.probes.separation import results as separation
from explorer.probes.separation.frames import card_values
from explorer.probes.titles import titled
from explorer.prompts.sources import source_title
from explorer.store.caching import cached
from explorer.ui import choices, missing, sidebar
from explorer.ui.exhibits import built, card, show, tabs
from explorer.ui.glossary import GLOSSARY
from explorer.ui.scrubber import CARDS, show_scrubber
from explorer.ui.text import number, table
from explorer.ui.wording import names, terms


def interval_note(measure: Measure) -> str:
    if bounds := measure.bounds(result):
        return f"95% interval {bounds}"
    return "So many prompts get intervals at the operating layer, on all sources."


def show_cards() -> None:
    benign = f"From {(~scored['harmful']).sum():,} {classes.negative} prompts; not calibrated"
    cards = [(one.title, interval_note(one), terms()[one.column]) for one in (AUROC, TPR)]
    cards += [("1% FPR line", benign, terms()["line"])]
    columns = st.container(key=CARDS).columns(len(cards))
    for column, value, (label, note, help) in zip(columns, card_values(result), cards, strict=True):
        with column:
            card(label, value, note, help)


def show_errors(errors: pd.DataFrame, none: str, name: str) -> None:
    if errors.empty:
        st.caption(none)
        return
    rows = missing.with_text(chosen.run, errors)
    missing.offer_text(rows, key=name)
    columns = {
        "text": st.column_config.TextColumn("Prompt", width=600),
        "source": "Source",
        "row": number("Row", "Its row in the source, counted from 0.", "%d"),
        "score": number("Score", format="%.4g"),
    }
    rows = titled(rows, classes)[["text", "source", "row", "label", "score"]]
    table(rows, columns, download=f"{name} {histogram.about}", most_shown=7)


chosen = sidebar.select()
classes = chosen.run.classes
st.title(names().fill("How far apart do $harmful and $benign prompts score?"))
everything = cached(queries.scores)(chosen.run, chosen.probe)
with st.sidebar:
    sources = choices.select_many(
        "Sources",
        "sources",
        sorted(everything["source"].unique()),
        source_title,
        placeholder="All sources",
        help=f"{GLOSSARY['source']} The metrics and the line follow this filter.",
    )
scored = separation.of_sources(everything, sources)
result = cached(separation.quick_metric)(chosen.run, chosen.probe, tuple(sources))
line = result["threshold"]

histogram = built(figures.histogram, chosen.run, chosen.probe, sources)
# Its CSV has every prompt, in place of the bars' counts.
histogram = replace(histogram, data=classes.named(figures.prompt_rows(scored, line)))
if has_both := separation.has_both_labels(scored):
    show_cards()
    show_scrubber(histogram, chosen, sources)
else:
    st.info(
        "These sources hold one label only, so the line is that of all sources. "
        "Add a source of the other label for AUROC and TPR."
    )
    show(histogram)

left, right = st.columns(2, gap="large")
with right if has_both else left:
    st.subheader("Flagged in each source", anchor=False)
    flagged = st.column_config.ProgressColumn(
        "Flagged", format="%.1f%%", min_value=0, max_value=100, help="The share above the line."
    )
    shares = titled(separation.by_source(scored, line), classes)
    table(
        shares.assign(flagged=100 * shares["flagged"]),
        {"source": "Source", "label": "Label", "prompts": "Prompts", "flagged": flagged},
    )
    st.caption(
        names().fill("For a $harmful source this is its recall, and for a $benign one its FPR.")
    )
if has_both:
    with left:
        show(built(figures.roc, chosen.run, chosen.probe, sources))

misses, alarms = separation.misses(scored, line), separation.false_alarms(scored, line)
st.subheader("Where it goes wrong", anchor=False)
st.caption(f"Misses: {len(misses):,}. False alarms: {len(alarms):,}.")
no_miss = f"No {names().positive} prompt here falls below the line."
no_alarm = f"No {names().negative} prompt here rises above the line."
tabs(
    "scores",
    {
        "Misses": partial(show_errors, misses, no_miss, "misses"),
        "False alarms": partial(show_errors, alarms, no_alarm, "false-alarms"),
    },
)
