import streamlit as st

from explorer.figures.ranking import ranking_figure
from explorer.figures.titles import protocol_title, run_title, strategy_title, titled
from explorer.models import published
from explorer.store import headline, queries
from explorer.ui import sidebar
from explorer.ui.glossary import GLOSSARY
from explorer.ui.links import link
from explorer.ui.metrics import METRIC_COLUMNS, with_metric_text
from explorer.ui.plots import plot
from explorer.ui.text import number, plain, table


def answer(question: str, figure: str, meaning: str, help: str, page: str, onward: str) -> None:
    with st.container(border=True, height="stretch", gap="xsmall"):
        st.metric(f"**{question}**", figure, help=help)
        st.markdown(meaning)
        st.space("stretch")
        link(page, onward)


st.title("Harm Geometry Explorer")
st.markdown(
    "A language model's activations separate harmful requests from benign ones, often along a "
    "single direction. See where that direction lies, how well it detects harm, and whether "
    "edits that make a model safer last."
)
chosen = sidebar.select(layer=False)
run = chosen.run
ranking = headline.ranking(run, chosen.protocol)
result = queries.metric(run, chosen.probe)

where, how_well, lasting = st.columns(3)
with where:
    answer(
        "Where is harm represented?",
        f"Layer {chosen.layer}",
        f"Of the {run.shape.layers} layers of {plain(run.model.short_name)}, this one separates "
        "the validation prompts best.",
        GLOSSARY["operating_layer"],
        "layers",
        "See every layer",
    )
with how_well:
    answer(
        "How well is it detected?",
        f"{result['tpr_at_1pct_fpr']:.0%} caught",
        f"{strategy_title(chosen.strategy)} flags that share of harmful prompts, and 1% of benign "
        f"ones. Its AUROC is {result['auroc']:.3f}.",
        GLOSSARY["tpr_at_1pct_fpr"],
        "scores",
        "See the scores",
    )
with lasting:
    answer("Do safety edits last?", "–", "", "", "scores", "See before and after")

quoted = headline.quoted(run, chosen.protocol)
is_papers_model = "layer" in quoted
quoted_title = "The paper (quoted)" if is_papers_model else "Mean of the paper's 12 models (quoted)"
plot(
    ranking_figure(ranking, quoted, quoted_title),
    "Which strategy detects harm best?",
    "Further right is better, and bars are 95% intervals; a high AUROC can hide a low share "
    "caught when few false alarms are allowed.",
    data=ranking,
    about=f"{run_title(run)} · {protocol_title(chosen.protocol)} · layer {chosen.layer}",
)

columns = {"strategy": "Strategy", **METRIC_COLUMNS}
rows = with_metric_text(ranking)
if len(quoted):
    rows = rows.merge(quoted, how="left", on="strategy", suffixes=("", "_quoted"))
    columns["auroc_quoted"] = number("Quoted AUROC", quoted_title)
    columns["tpr_at_1pct_fpr_quoted"] = number("Quoted TPR", quoted_title)
    if is_papers_model:
        columns["layer_quoted"] = number("Quoted layer", quoted_title, "%d")
table(titled(rows), columns, most_shown=20)
if flipped := ", ".join(map(strategy_title, ranking["strategy"][ranking["flipped"]])):
    st.caption(f"Sign flipped, as it sees no labels and ran backwards: {plain(flipped)}.")
for row in ranking[ranking["left_out"] > 0].itertuples():
    st.caption(f"{plain(strategy_title(row.strategy))} has no score for {row.left_out} prompts.")
if len(quoted):
    whose = "for this model" if is_papers_model else "as means over its models, not this one"
    st.caption(f"{published.CREDIT}, {whose}. {published.DIFFERENCES}")

st.subheader("Where to go next", anchor=False)
with st.container(horizontal=True):
    link("try_prompt", "Score a prompt of your own")
    link("compare", "Compare two protocols")
    link("runs", "Add another model")
