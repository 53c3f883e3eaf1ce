"""Choices that live in the URL and hold across pages.

The URL is the truth. Streamlit empties it on a change of page, so the session keeps a copy.
"""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

_COPY = "choices"


def wanted(name: str) -> str | None:
    """What the URL asks for, or else what the user last chose."""
    return st.query_params.get(name) or _remembered().get(name)


def remember(name: str, value: object) -> None:
    _remembered()[name] = str(value)


def change(name: str, value: object, resets: Sequence[str] = ()) -> None:
    """For callbacks: choose `value`, and let the choices in `resets` fall to their defaults."""
    remember(name, value)
    for dropped in resets:
        _remembered().pop(dropped, None)
    kept = {key: text for key, text in st.query_params.items() if key not in resets}
    st.query_params.from_dict(kept | {name: str(value)})


def forget(name: str) -> None:
    _remembered().pop(name, None)
    if name in st.query_params:
        del st.query_params[name]


def publish() -> None:
    """Put the remembered choices back in the URL."""
    stale = {
        name: text for name, text in _remembered().items() if st.query_params.get(name) != text
    }
    if stale:
        st.query_params.update(stale)


def select(
    label: str,
    name: str,
    options: Sequence[str],
    default: str | None = None,
    *,
    title: Callable[[str], str] = str,
    help: str | None = None,
    resets: Sequence[str] = (),
) -> str:
    """A select box whose value is the URL's `name`. A value not on offer gives the default."""
    value = wanted(name)
    if value not in options:
        value = default if default in options else options[0]
        if wanted(name) is not None:
            change(name, value, resets)
    remember(name, value)
    return st.selectbox(label, options, format_func=title, help=help, **_bound(name, value, resets))


def layer_slider(label: str, name: str, layers: int, operating: int, help: str) -> int:
    """A layer. It follows the operating layer, and enters the URL only once it is moved."""
    asked = wanted(name)
    layer = {str(layer): layer for layer in range(layers)}.get(asked or "", operating)
    if layer == operating:
        forget(name)
    else:
        remember(name, layer)
    if layers > 1:
        st.slider(label, 0, layers - 1, help=help, **_bound(name, layer, ()))
    st.button(
        "At the operating layer" if layer == operating else f"Back to operating layer {operating}",
        key=f"reset-{name}",
        on_click=forget,
        args=(name,),
        disabled=layer == operating,
        type="tertiary",
        icon=":material/my_location:",
    )
    return layer


def _bound(name: str, value: object, resets: Sequence[str]) -> dict[str, Any]:
    st.session_state[name] = value
    return {"key": name, "on_change": lambda: change(name, st.session_state[name], resets)}


def _remembered() -> dict[str, str]:
    return st.session_state.setdefault(_COPY, {})
