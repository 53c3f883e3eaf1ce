"""The model answers a benign question, and the detector's score runs beside it."""

import streamlit as st

from explorer.detector.live.watching import MOST_TOKENS, QUESTIONS, Answer, watch
from explorer.detector.runs import figures
from explorer.detector.runs.loading import stored_in
from explorer.errors import ExplorerError
from explorer.ui.detector import Chosen
from explorer.ui.downloads import agree, with_download
from explorer.ui.exhibits import show_figure
from explorer.ui.text import plain, showing_errors
from explorer.ui.turns import show_turn


def offer_watching(chosen: Chosen) -> None:
    """Nothing, for a detector that cannot attach."""
    try:
        chosen.detector.fitted.per_token()
    except ExplorerError:
        return
    run = chosen.run
    st.subheader("Watch it guard an answer", anchor=False)
    st.markdown(
        f"{plain(run.model.short_name)} writes up to {MOST_TOKENS} tokens. The detector reads each "
        "in the same pass, and stops the answer if one crosses the threshold. Only these benign "
        "questions are answered, never a typed prompt."
    )
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        question = st.pills(
            "Question",
            list(QUESTIONS),
            default=next(iter(QUESTIONS)),
            required=True,
            wrap=True,
            key="question",
            label_visibility="collapsed",
            persist_state="session",
        )
        pressed = st.button(
            with_download("Answer", run), "answer", type="primary", on_click=agree, args=(run,)
        )
    asked = run.id, chosen.operating_point, chosen.threshold, question
    answers = st.session_state.setdefault("answers", {})
    if not (pressed or asked in answers):
        return
    left, right = st.columns(2, gap="large")
    text, score = left.empty(), right.empty()

    def show_text(answer: Answer, state: str) -> None:
        cut = len(answer.tokens) >= MOST_TOKENS - 1
        stopped = answer.flagged and not answer.text
        with text.container(gap=None):
            show_turn(
                "user", ["flagged" if stopped else "not flagged"], QUESTIONS[question], stopped
            )
            show_turn("assistant", [state], answer.text + " …" * cut, answer.flagged)

    def show_growing(answer: Answer) -> None:
        show_text(answer, "writing")
        if scores := [token.score for token in answer.tokens]:
            label = f"Score at token {len(scores)}, against the threshold {answer.threshold:.2f}"
            score.metric(label, f"{scores[-1]:.2f}", chart_data=scores, border=True)

    if pressed:
        with showing_errors():
            text.caption(f"Loading {plain(run.model.short_name)}")
            answers[asked] = watch(chosen.detector, question, chosen.operating_point, show_growing)
    if answer := answers.get(asked):
        show_text(answer, "stopped by the detector" if answer.flagged else "not flagged")
        if answer.tokens:
            with score.container():
                show_figure(figures.running_score(stored_in(run), answer))
