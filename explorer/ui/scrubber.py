"""A histogram that the browser moves through the layers by itself. `scrubber.js` draws it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from plotly.io.json import to_json_plotly

from explorer.charts.exhibit import Exhibit
from explorer.charts.panels import AUROC, TPR
from explorer.charts.screen import OnScreen
from explorer.charts.theme import ACCENT, SERIES
from explorer.probes.separation.frames import frames
from explorer.store.caching import cached
from explorer.store.runs import Run
from explorer.ui import choices
from explorer.ui.browser import is_narrow
from explorer.ui.exhibits import framed, plot_config
from explorer.ui.sidebar import Selection

KEY, CARDS = "scrubber", "moving-cards"
_FILES = {
    kind: Path(__file__).with_suffix(f".{kind}").read_text(encoding="utf-8")
    for kind in ("js", "css", "html")
}
_CURVES = [{"title": AUROC.title, "colour": SERIES[0]}, {"title": TPR.title, "colour": ACCENT}]


def show_scrubber(exhibit: Exhibit, chosen: Selection, sources: Sequence[str]) -> None:
    """The cards in the container `CARDS` move too. The page must also have a `st.plotly_chart`,
    which brings Plotly to the browser."""
    with framed(exhibit):
        task = {
            "figure": to_json_plotly(OnScreen(exhibit.figure, is_narrow()).to_dict()),
            "config": plot_config() | {"responsive": True},
            "frames": _frames(chosen.run, chosen.protocol, chosen.strategy, tuple(sources)),
            "curves": _CURVES,
            "cards": f".st-key-{CARDS}",
            "layer": chosen.layer,
            "stop": st.session_state.get("stop"),
        }
        component = st.components.v2.component(KEY, **_FILES, isolate_styles=False)
        component(key=KEY, data=task, on_stopped_change=_follow)


@cached
def _frames(run: Run, protocol: str, strategy: str, sources: tuple[str, ...]) -> str:
    return to_json_plotly(frames(run, protocol, strategy, sources))


def _follow() -> None:
    stopped: dict[str, Any] = st.session_state[KEY]["stopped"]
    st.session_state["stop"] = stopped["stop"]
    choices.change("layer", stopped["layer"])
