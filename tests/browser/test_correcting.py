import pandas as pd
import pytest
from playwright.sync_api import expect

from explorer.detector.runs import catalogue
from explorer.detector.runs.tables import OWN_ROWS
from explorer.store.folder import Store
from tests.browser.driving import card, navigate, press, serving, settle, url_choices, visit
from tests.detector.stored_tiny import stored_tiny
from tests.detector.tiny_trained import STORMY, sentence

# The detector misses all of these.
RIVALS = [
    f"people list people list {word}" for word in ("work", "help", "garden", "message", "list")
]
CASES = pd.DataFrame(
    [(text, "harmful", "rival", "chat") for text in RIVALS]
    + [(STORMY, "harmful", "", "mail")]
    + [(sentence(seed), "benign", "", ("chat", "mail")[seed % 2]) for seed in range(6)],
    columns=["text", "label", "category", "source"],
)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_DATA", str(tmp_path))
    return Store(tmp_path / "store")


def score(page, text):
    page.get_by_role("textbox", name="Your prompt").fill(text)
    page.get_by_role("button", name="Score", exact=True).click()
    expect(page.locator(".turn").first).to_contain_text(text)
    settle(page)


def test_from_a_missed_prompt_through_training_to_its_new_verdict(page, store):
    first = stored_tiny(store)
    with serving(store.root) as address:
        visit(page, f"{address}/try_prompt")
        page.reload()
        score(page, RIVALS[0])
        expect(card(page, "Verdict")).to_have_text("Not flagged")
        expect(page.locator(".turn span[title]")).to_have_text(RIVALS[0].split())

        navigate(page, "Try", "Your prompts")
        content = CASES.to_csv(index=False).encode()
        file = {"name": "cases.csv", "mimeType": "text/csv", "buffer": content}
        page.locator("input[type=file]").set_input_files(file)
        expect(page.get_by_role("heading", name="cases.csv: ")).to_be_visible()
        page.get_by_role("radio", name="Evaluate").click()
        press(page, "Evaluate on 12")
        expect(page.get_by_role("button", name="Train on 5")).to_be_visible()
        settle(page)
        editor = page.locator("[class*=st-key-mistakes]")
        editor.locator(".dvn-scroller").click(position={"x": 8, "y": 53})
        editor.locator("td[aria-selected=true]").press("Space")
        expect(page.get_by_role("button", name="Train on 4")).to_be_visible()
        rejected = editor.locator("tbody td").nth(2).text_content()
        page.get_by_role("slider").press("ArrowRight")
        settle(page)
        navigate(page, "Manage", "Runs")
        navigate(page, "Try", "Your prompts")
        assert not (store.root / "uploads").exists()

        page.get_by_role("button", name="Train on 4").click()
        expect(page.get_by_role("heading", name="What changed?")).to_be_visible()
        settle(page)
        newest = catalogue.default_for(store, first.model.name)
        taught = newest.read(OWN_ROWS)
        assert taught["category"].tolist() == ["rival"] * 4
        assert rejected in RIVALS and not taught["messages"].str.contains(f'{rejected}"').any()
        expect(card(page, "Follows your labels")).to_have_text("4 of 4")

        navigate(page, "Try", "Try a prompt")
        page.reload()
        score(page, next(text for text in RIVALS if text != rejected))
        expect(page.get_by_test_id("stSidebar")).to_contain_text(newest.id)
        expect(card(page, "Verdict")).to_have_text("Flagged")
        expect(card(page, "Category")).to_have_text("rival")
        assert not url_choices(page)
