import streamlit as st

from explorer.figures.scores import binned, score_histogram
from explorer.store import queries
from explorer.ui import sidebar
from explorer.ui.plots import metric_card, plot

st.title("How far apart do harmful and benign prompts score?")
chosen = sidebar.select()
bins = binned(queries.scores(chosen.run, chosen.probe))
row = queries.metric(chosen.run, chosen.probe)
metric_card(row, "auroc")
plot(score_histogram(bins, row["threshold"]), "Scores", "Read it.", data=bins, about=chosen.about)
