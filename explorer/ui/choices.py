"""Controls whose values live in the URL and hold across pages.

The URL holds what the user chose, and never a default: a control that nobody has touched follows
its default, also after a reload. A page must depend on the URL alone, however it was reached.
"""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote, unquote

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from explorer.ui.text import plain

# The open tab. It belongs to its page, and does not follow the user to another.
VIEW = "view"
_CHOSEN, _FROM_LINK = "choices", "from-link"


def wanted(name: str) -> str | None:
    """What the user or their link chose. None leaves the control at its default."""
    return _chosen().get(name)


def remember(name: str, value: object) -> None:
    """Record a choice that follows from another, such as the model of a chosen run."""
    _chosen()[name] = str(value)


def forget(*names: str) -> None:
    for name in names:
        _chosen().pop(name, None)


def change(name: str, value: object, resets: Sequence[str] = ()) -> None:
    """For callbacks: choose `value`, and let the choices in `resets` fall to their defaults."""
    remember(name, value)
    reset(*resets)


def reset(*names: str) -> None:
    """For callbacks: let these choices fall to their defaults."""
    forget(*names)
    publish()


def adopt() -> None:
    """Before a page: take up the URL's choices."""
    asked, context = st.query_params.to_dict(), get_script_run_ctx()
    st.session_state[_FROM_LINK] = {name for name in asked if asked[name] != wanted(name)}
    if asked or (context and context.is_history_navigation):
        st.session_state[_CHOSEN] = asked
    else:  # Streamlit empties the URL on a change of page
        reset(VIEW)


def publish() -> None:
    if st.query_params.to_dict() != _chosen():
        st.query_params.from_dict(_chosen())


def select(
    label: str,
    name: str,
    options: Sequence[str],
    default: str | None = None,
    *,
    title: Callable[[str], str] = str,
    help: str | None = None,
    resets: Sequence[str] = (),
    widget: Callable[..., Any] = st.selectbox,
) -> str:
    """One of the options, as the URL's `name` says. A value not on offer gives the default."""
    asked = wanted(name)
    value = next(one for one in (asked, default, options[0]) if one is not None and one in options)
    if asked not in (None, value):
        _warn(label, name, str(asked), title(value))
        forget(name, *resets)
    widget(label, options, format_func=title, help=help, **bound(name, value, resets))
    return value


def select_many(
    label: str, name: str, options: Sequence[str], title: Callable[[str], str] = str, **looks: Any
) -> list[str]:
    """Any number of the options, which the URL's `name` lists with commas between."""
    asked = [unquote(part) for part in (wanted(name) or "").split(",") if part]
    chosen = [one for one in dict.fromkeys(asked) if one in options]
    for unknown in (one for one in asked if one not in options):
        _warn(label, name, unknown, "the page without it")

    def keep(values: Sequence[str]) -> None:
        if values:
            change(name, ",".join(quote(value, safe=" /") for value in values))
        else:
            reset(name)

    keep(chosen)
    st.session_state[name] = chosen
    return st.multiselect(
        label,
        options,
        format_func=title,
        key=name,
        on_change=lambda: keep(st.session_state[name]),
        **looks,
    )


def toggle(label: str, name: str, help: str) -> bool:
    return st.toggle(label, help=help, **bound(name, wanted(name) == "True"))


def layer_slider(label: str, name: str, layers: int, operating: int, help: str) -> int:
    """A layer. It follows the operating layer until it is moved."""
    asked = wanted(name)
    layer = {str(layer): layer for layer in range(layers)}.get(asked or "", operating)
    if asked not in (None, str(layer)):
        _warn(label, name, str(asked), f"{layer}, of 0 to {layers - 1}")
        forget(name)
    if layers > 1:
        st.slider(label, 0, layers - 1, help=help, **bound(name, layer))
    st.button(
        "At the operating layer" if layer == operating else f"Back to operating layer {operating}",
        key=f"reset-{name}",
        on_click=reset,
        args=(name,),
        disabled=layer == operating,
        type="tertiary",
        icon=":material/my_location:",
    )
    return layer


def bound(
    name: str, value: object, resets: Sequence[str] = (), key: str | None = None
) -> dict[str, Any]:
    """The arguments that make any widget show `value`, and put a change in the URL's `name`."""
    key = key or name
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: change(name, st.session_state[key], resets)}


def _warn(label: str, name: str, asked: str, shown: str) -> None:
    """Warn of a bad value only if it came from a link, and not from another page's control."""
    if name in st.session_state.get(_FROM_LINK, ()):
        st.warning(plain(f"{label}: the link's “{asked[:60]}” is not on offer. Showing {shown}."))


def _chosen() -> dict[str, str]:
    return st.session_state.setdefault(_CHOSEN, {})
