"""What every page stands in: the menus, the logo and the choices in the URL."""

import streamlit as st

from explorer.prompts.classes import HARM
from explorer.ui import choices, wording
from explorer.ui.browser import follow_screen
from explorer.ui.jobs import announce_failures
from explorer.ui.links import page_path
from explorer.ui.logo import ICON, LOGO
from explorer.ui.text import showing_errors

# Each group's scripts in pages/, with their titles. They have no icons, because the browser
# would fetch the open page's icon from Google.
NAVIGATION = {
    "Look": {
        "overview": "Overview",
        "layers": "Layers",
        "scores": "Scores",
        "angles": "Angles",
        "map": "Map",
        "mechanism": "Mechanism",
    },
    "Compare": {
        "compare": "Compare protocols",
        "models": "Models",
        "generalisation": "Generalisation",
        "refit": "Refit",
        "baselines": "Baselines",
    },
    "Try": {
        "try_prompt": "Try a prompt",
        "own_prompts": "Your prompts",
        "robustness": "Robustness",
    },
    "Defend": {"before_after": "Before and after", "persistence": "Persistence"},
    "Manage": {"runs": "Runs"},
}


def show_page() -> None:
    groups = {
        group: [st.Page(page_path(name), title=title) for name, title in pages.items()]
        for group, pages in NAVIGATION.items()
    }
    page = st.navigation(groups, position="top")
    st.set_page_config(f"{page.title} · Harm Geometry Explorer", ICON, "wide", 270)
    choices.adopt()
    follow_screen()
    st.logo(LOGO, size="large", icon_image=ICON)
    wording.use(HARM)
    announce_failures()
    with showing_errors():
        page.run()
    choices.publish()
