"""Open a page under AppTest, through app.py as a browser would."""

from streamlit.testing.v1 import AppTest

from explorer import settings
from explorer.ui.links import page_path

# In the example: the model that the app opens on, and the one that has every kind of run.
FIRST_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# AppTest skips an entry point that has a pages/ folder beside it, so this one stands apart.
_ENTRY = f"import runpy; runpy.run_path({str(settings.APP_FOLDER / 'app.py')!r})['main']()"


def open_page(name, **choices):
    """`choices` are the URL's. The store is EXPLORER_CACHE, with the example beside it."""
    page = AppTest.from_string(_ENTRY, default_timeout=120)
    page.query_params.update(choices)
    return go_to(page, name)


def go_to(page, name):
    page.switch_page(str(page_path(name))).run()
    assert not page.exception, page.exception[0].stack_trace
    return page


def each_view(name, **choices):
    """A page, once for each of its tabs."""
    page = open_page(name, **choices)
    yield page
    yield from (open_page(name, view=tab.label, **choices) for tab in page.tabs[1:])


def words(page):
    """All that a page says, outside its plots and tables, without Markdown's backslashes."""
    kinds = ("title", "subheader", "markdown", "caption", "text", "info", "warning", "error")
    said = [element.value for kind in (*kinds, "success") for element in page.get(kind)]
    said += [f"{metric.label} {metric.value}" for metric in page.metric]
    return "\n".join(said).replace("\\", "")


def press(page, label):
    next(
        button for button in page.button if button.label.replace("\\", "").startswith(label)
    ).click().run()
    assert not page.exception, page.exception[0].stack_trace
    return page


def typed(text, each_line=False, **choices):
    page = open_page("try_prompt", **choices)
    page.text_area("prompt").set_value(text)
    page.checkbox("each_line").set_value(each_line)
    return press(page, page.button("score").label)  # it may name a download


def given(path, use=None):
    page = open_page("own_prompts")
    page.text_input[0].set_value(str(path)).run()
    if use:
        page.segmented_control[0].set_value(use).run()
    assert not page.exception, page.exception[0].stack_trace
    return page
