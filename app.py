"""Harm Geometry Explorer. Start it with `streamlit run app.py`."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import streamlit as st

from explorer.start_up import collect_less_often

collect_less_often()
# Our code loads while the server starts and the browser fetches its own.
_shell = ThreadPoolExecutor().submit(import_module, "explorer.ui.shell")


def main() -> None:
    _shell.result().show_page()


# Without this wrapper, a deep link to a cold server would run its page and skip `main`.
app = st.App(main)

if __name__ == "__main__":
    main()
