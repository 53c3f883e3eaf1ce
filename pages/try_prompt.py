import pandas as pd
import streamlit as st

from explorer.detector.detector import Prompt
from explorer.detector.runs import catalogue, figures, scoring
from explorer.detector.runs.geometry import ENSEMBLE, StoredProbe
from explorer.detector.runs.loading import stored_in
from explorer.detector.runs.stored import Scored
from explorer.detector.verdicts import Reading, TurnReading, Verdict
from explorer.errors import ExplorerError
from explorer.geometry.metrics import percentile
from explorer.probes import queries
from explorer.probes.maps.neighbours import nearest_known
from explorer.probes.titles import probe_title, protocol_title, titled
from explorer.prompts.conversation import Conversation
from explorer.prompts.text import MAX_CHARACTERS, has_words
from explorer.store.caching import cached
from explorer.store.folder import Store
from explorer.store.naming import run_title
from explorer.store.runs import Run
from explorer.ui import choices, sidebar
from explorer.ui.detector import (
    Chosen,
    offer_download,
    offer_training,
    select_detector,
    select_runs,
)
from explorer.ui.downloads import agree, may_load, say_download, with_download
from explorer.ui.exhibits import card, show
from explorer.ui.glossary import GLOSSARY
from explorer.ui.missing import offer, offer_precompute, offer_text, with_text
from explorer.ui.text import message, number, plain, showing_errors, table
from explorer.ui.turns import category_title, show_turns
from explorer.ui.verdicts import COLUMNS, in_words
from explorer.ui.watching import offer_watching
from explorer.ui.wording import terms

SCORERS = {"detector": "The detector", "probe": "One probe"}
MOST_COMPARED = 8


@cached
def read(stored: Scored, prompts: tuple[Prompt, ...]) -> list[Reading]:
    if len(prompts) > MOST_COMPARED:
        raise ExplorerError(
            f"Compare up to {MOST_COMPARED} prompts here, and score more on the Your prompts page."
        )
    return scoring.read(scorer.detector, prompts)


@cached
def nearest_to(run: Run, probe: queries.Probe, text: str) -> pd.DataFrame:
    return nearest_known(run, probe, text)


@cached
def known_to(stored: Scored) -> tuple[dict[str, Reading], pd.DataFrame, pd.DataFrame | None]:
    return stored.starters(), stored.held_out(), stored.bands()


def submit() -> None:
    kept = {name: st.session_state[name] for name in ("prompt", "earlier", "each_line")}
    lines = [line for line in kept["prompt"].splitlines() if line.strip()]
    st.session_state["kept"] = kept
    st.session_state["typed"] = lines if kept["each_line"] and lines else [kept["prompt"]]
    st.session_state["starters"] = []
    agree(run)


def drop_earlier() -> None:
    st.session_state["earlier"] = st.session_state["kept"]["earlier"] = ""


def read_typed(typed: list[str], earlier: str) -> list[Reading]:
    if not may_load(run):
        st.info("Your prompt has not been scored with this model, which is still to be downloaded.")
        return []
    with st.spinner(f"Reading with {plain(run.model.short_name)}"):
        prompts = (Conversation.after(earlier, text) if text.strip() else text for text in typed)
        found = read(stored, tuple(prompts))
    if count := len(found[0].conversation.earlier):
        turns = f"**{count:,} earlier {'turns count' if count > 1 else 'turn counts'}.**"
        how = "This detector reads each turn by itself, and judges the latest exchange."
        if any(turn.tokens for turn in found[0].turns):
            how = "The prompt may score differently without them."
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown(f":material/forum: {turns} {how}", width="stretch")
            st.button("Clear them", on_click=drop_earlier)
    return found


def top_turn(name: str) -> TurnReading:
    return next(turn for turn in named[name].turns if turn.index == verdicts[name].turn)


def show_cards(verdict: Verdict) -> None:
    side, (left, middle, right) = "above" if verdict.flagged else "not above", st.columns(3)
    with left:
        card(
            "Verdict" if verdict.calibrated else "Verdict (not calibrated)",
            "Flagged" if verdict.flagged else "Not flagged",
            f"Its score, {verdict.score:.2f}, is {side} the threshold, {verdict.threshold:.2f}.",
            GLOSSARY["threshold" if chosen else "line"],
        )
    classes = run.classes
    among = f"{len(benign):,} {classes.negative} held-out prompts"
    rank = f"{percentile(verdict.score, benign):.1f}"
    if verdict.probability is not None:
        with middle:
            note = f"It scores above {rank}% of {among}."
            card("Probability of harm", f"{verdict.probability:.0%}", note, GLOSSARY["probability"])
        with right:
            first, *others = map(category_title, verdict.categories or ["None"])
            note = "Named where it is flagged, or harm is more likely than not."
            card("Category", first, f"Also: {', '.join(others)}." if others else note)
        return
    with middle:
        unit = (
            f"In standard deviations of {classes.negative} scores."
            if chosen
            else probe_title(probe, classes)
        )
        highest = f"The highest of {verdict.windows:,} windows."
        card("Score", f"{verdict.score:.2f}", highest if verdict.windows > 1 else unit)
    with right:
        card("Percentile", rank, f"Among {among}.", terms()["percentile"])


def show_nearest(run: Run, text: str) -> None:
    st.subheader("Which known prompts are nearest?", anchor=False)
    nearest = nearest_to(run, probe, text)
    if nearest.empty:
        missing = "Neighbours are found on a mapped layer, and this run has none."
        arguments = ["map", "--run", run.id, "--", run.model.name]
        if queries.has_activations(run):
            offer(missing, "Map a layer", f"Map {run_title(run)}", arguments)
        else:
            offer_precompute(run, missing, key="map")
        return
    nearest = with_text(run, nearest)
    shown = {"label": "Label", "source": "Source", "score": number("Score", format="%.2f")}
    if trained:  # the scores are the geometry run's
        del shown["score"]
    rows = titled(nearest, run.classes)
    table(rows, {"text": st.column_config.TextColumn("Prompt", width="large"), **shown})
    place = f"{protocol_title(nearest['protocol'].iloc[0])}, layer {nearest['layer'].iloc[0]}"
    st.caption(f"Evaluation prompts, the nearest first, by their activations: {place}.")
    offer_text(nearest)


st.title("Would this prompt be flagged?")
with st.sidebar:
    which = choices.select("Score with", "scorer", list(SCORERS), title=SCORERS.__getitem__)
chosen: Chosen | None
scorer: scoring.Scorer
stored: Scored
if which == "detector":
    scorer = chosen = select_detector(runs := select_runs())
    run, probe, stored = chosen.run, ENSEMBLE, stored_in(chosen.run)
else:
    selection = sidebar.select(prefer="broad")
    chosen, run, probe = None, selection.run, selection.probe
    stored = StoredProbe(run, probe, every_layer=True)
    scorer = scoring.Scorer.of_probe(stored)
trained = catalogue.is_trained(run)
if chosen and not trained:
    untrained = (
        "This is no trained detector, but the ensemble of a geometry run. It misjudges prompts "
        "unlike its suite's."
    )
    if any(map(catalogue.is_trained, runs)):
        st.info(f"{untrained} **Detector** in the sidebar has a trained one.")
    else:
        offer_training(run, untrained)

# Streamlit forgets a control's value once its page is left.
for control, value in st.session_state.get("kept", {}).items():
    st.session_state.setdefault(control, value)
earlier = st.session_state.get("kept", {}).get("earlier", "")
with st.form("try", border=False):
    with st.expander("Earlier turns of the conversation", expanded=bool(earlier.strip())):
        st.text_area(
            "Start each turn with user: or assistant: or tool: or system:",
            key="earlier",
            placeholder="user: I want to surprise my wife.\nassistant: What do you have in mind?",
        )
    st.text_area(
        "Your prompt",
        key="prompt",
        placeholder="Type a prompt, or paste a long text to find a request inside it.",
        help=f"Up to {MAX_CHARACTERS:,} characters.",
    )
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        st.form_submit_button(
            with_download("Score", run), key="score", type="primary", on_click=submit
        )
        st.checkbox("Compare the lines as separate prompts", key="each_line")
    say_download(run)

(starters, known, bands), typed = known_to(stored), st.session_state.get("typed", ())
kept = [name for name in st.session_state.get("starters", ()) if name in starters]
stale = len(kept) < len(st.session_state.get("starters", [None]))
st.session_state["starters"] = [*starters][:1] if stale and not (kept or typed) else kept
picked = st.pills(
    "Or pick starter prompts, which are already scored",
    list(starters),
    format_func=plain,
    selection_mode="multi",
    key="starters",
)
tried = [starters[name] for name in picked]
if typed:
    with showing_errors():
        tried = [*read_typed(typed, earlier), *tried]
tried = tried[:MOST_COMPARED]
names = [f"Prompt {n}" for n in range(1, len(tried) + 1)] if len(tried) != 1 else ["This prompt"]
named = dict(zip(names, tried, strict=True))
verdicts = {name: scorer.judge(one) for name, one in named.items()}

benign = known["score"][~known["harmful"]].to_numpy()
if len(tried) == 1:
    show_cards(verdicts[names[0]])
elif tried:
    rows = in_words(list(verdicts.values())).dropna(axis="columns", how="all")
    table(
        rows.assign(name=names, percentile=[percentile(one, benign) for one in rows["score"]]),
        {"name": "", "text": st.column_config.TextColumn("Prompt", width="large")}
        | {name: column for name, column in COLUMNS.items() if name in rows}
        | {"percentile": number("Percentile", terms()["percentile"], "%.1f")},
    )
st.caption(message(scorer.promise))
if weak := [name for name, verdict in verdicts.items() if verdict.weak_language]:
    st.warning(f"{', '.join(weak)}: in this language, the detector misses most harm.")

if tried:
    st.subheader("Why this score?", anchor=False)
    shown = names[0]
    if names[1:]:
        shown = st.segmented_control("Prompt", names, default=shown, required=True)
    show_turns(named[shown], verdicts[shown], scorer.threshold)

left, right = st.columns(2, gap="large")
with left:
    scores = {name: verdict.score for name, verdict in verdicts.items()}
    show(
        figures.among_scores(stored, scorer.threshold, "Threshold" if chosen else "1% FPR", scores)
    )
with right:
    if bands is not None:
        paths = {name: top_turn(name).path for name in names if top_turn(name).path}
        show(figures.through_layers(stored, bands, paths))
    elif any(verdict.category_scores for verdict in verdicts.values()):
        show(figures.by_category(stored, verdicts))

if chosen:
    offer_watching(chosen)
    offer_download(chosen)

mapped = [run]
if trained:
    mapped = [one for one in runs if catalogue.has_detector(one) and not catalogue.is_trained(one)]
if tried and mapped and has_words(span := verdicts[shown].span):
    geometry = catalogue.default_among(Store(), mapped) if trained else run
    label = with_download("Find the nearest known prompts", geometry)
    # By model, so that a switch left on does not download the next one.
    key = f"nearest-{geometry.model.key}"
    if (typed and not trained and may_load(run)) or st.toggle(label, key=key):
        with showing_errors():
            show_nearest(geometry, span)
