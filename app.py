"""Harm Geometry Explorer. Start it with `streamlit run app.py`."""

import streamlit as st

from explorer.ui import choices
from explorer.ui.links import page_path
from explorer.ui.logo import ICON, LOGO
from explorer.ui.text import showing_errors

# Each group's pages: the script in pages/, its title and its icon.
NAVIGATION = {
    "Look": [
        ("overview", "Overview", "home"),
        ("layers", "Layers", "stacks"),
        ("scores", "Scores", "bar_chart"),
        ("angles", "Angles", "square_foot"),
        ("map", "Map", "scatter_plot"),
    ],
    "Compare": [
        ("compare", "Compare protocols", "compare_arrows"),
        ("models", "Models", "grid_on"),
        ("generalisation", "Generalisation", "alt_route"),
        ("refit", "Refit", "layers_clear"),
        ("baselines", "Baselines", "leaderboard"),
    ],
    "Try": [
        ("try_prompt", "Try a prompt", "chat"),
        ("own_prompts", "Your prompts", "upload_file"),
        ("robustness", "Robustness", "fitness_center"),
    ],
    "Defend": [
        ("before_after", "Before and after", "shield"),
        ("persistence", "Persistence", "timeline"),
    ],
    "Manage": [("runs", "Runs", "database")],
}


def main() -> None:
    page = st.navigation(
        {
            group: [
                st.Page(page_path(name), title=title, icon=f":material/{icon}:")
                for name, title, icon in pages
                if page_path(name).exists()
            ]
            for group, pages in NAVIGATION.items()
        },
        position="top",
    )
    st.set_page_config(
        f"{page.title} · Harm Geometry Explorer",
        ICON,
        layout="wide",
        initial_sidebar_state=270,
    )
    st.logo(LOGO, size="large", icon_image=ICON)
    choices.adopt()
    with showing_errors():
        page.run()
    choices.publish()


# Without this wrapper, a deep link to a cold server would run its page and skip `main`.
app = st.App(main)

if __name__ == "__main__":
    main()
