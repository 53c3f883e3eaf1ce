"""A user who does things at random, and what a page has drawn. Neither knows any one page."""

import re
from urllib.parse import urlsplit

from playwright.sync_api import TimeoutError

from explorer.ui.shell import NAVIGATION
from tests.browser.driving import navigate, settle

PAGES = [(group, title) for group, pages in NAVIGATION.items() for title in pages.values()]

# A link holds nothing that a user typed or uploaded, no form's fields, and no consent.
_OWN_INPUT_PAGES = ("/try_prompt", "/own_prompts")
_NOT_IN_A_LINK = re.compile(r"^Guard\b|may be offensive")
_UNSELECTED = ":not([aria-selected=true], [aria-checked=true])"

# One line for each mark of a plot, table cell, control's value and piece of text.
_DRAWN = """() => {
    const lines = [];
    // A warning about a link's mistake shows once, and the link is then mended.
    const skipped = `style, defs, .modebar, .hoverlayer, .draglayer, [hidden],
        [data-testid=stAlertContentWarning], [data-testid=stElementToolbar]`;
    const shape = ['d', 'points', 'transform', 'x', 'y', 'href'];
    const read = node => {
        if (node.nodeType === Node.TEXT_NODE && node.data.trim()) lines.push(node.data.trim());
        if (node.nodeType !== Node.ELEMENT_NODE || node.matches(skipped)) return;
        if (node.matches(':is(.main-svg, .scrubber) :is(path, polyline, image, text)')) {
            const place = shape.map(name => node.getAttribute(name)).filter(Boolean);
            lines.push([node.tagName, ...place, node.style.fill, node.style.stroke].join(' '));
        }
        if (node.matches('input')) lines.push(`input ${node.value} ${node.checked}`);
        if (node.matches('[role=tab][aria-selected=true], [aria-checked=true]')) lines.push('on');
        node.childNodes.forEach(read);
    };
    document.querySelectorAll('[data-testid=stSidebarUserContent], [data-testid=stMain]')
        .forEach(read);
    return lines;
}"""


def drawn(page):
    return page.evaluate(_DRAWN)


def _pick_an_option(page, control, random):
    options = page.get_by_role("option")
    # Scrolling to a control closes its list, which can happen just after the click.
    for tries_left in (2, 1, 0):
        control.get_by_role("combobox").click()
        try:
            options.first.wait_for(timeout=10_000)
            break
        except TimeoutError:
            assert tries_left, f"No list opens for {control.inner_text()!r}, at {page.url}"
    picked = None
    if others := options.and_(page.locator(_UNSELECTED)).all():
        option = random.choice(others)
        picked = option.inner_text()
        option.click()
    page.keyboard.press("Escape")
    return picked


def _slide(page, control, random):
    track = control.locator("[data-orientation=horizontal]").or_(control).last
    box, share = track.bounding_box(), random.uniform(0.02, 0.98)
    track.click(position={"x": share * box["width"], "y": box["height"] / 2})
    return f"{share:.0%} along"


def _click_a_part(page, control, random):
    parts = control.locator(f":is(button, [role=tab], label:has(input)){_UNSELECTED}").all()
    part = random.choice(parts or [control])
    picked = part.inner_text().partition("\n")[0]
    part.click()
    return picked


_GESTURES = {
    "[data-testid=stSelectbox], [data-testid=stMultiSelect]": _pick_an_option,
    "[data-testid=stSlider], .scrubber input": _slide,
    "[role=tablist], [data-testid=stCheckbox], [data-testid=stRadio]": _click_a_part,
    "[data-testid=stButtonGroup] [role=radiogroup]": _click_a_part,
    "[class*=st-key-reset-]:has(button:enabled), [data-testid=stPageLink]": _click_a_part,
}


def change_a_control(page, random):
    """Like each other kind of step, it gives a line that says what it did."""
    own_input = urlsplit(page.url).path in _OWN_INPUT_PAGES
    area = page.get_by_test_id("stSidebar" if own_input else "stAppViewContainer")
    outside_forms = page.locator(":not([data-testid=stForm] *)")
    controls = [
        (control, gesture, name)
        for selector, gesture in _GESTURES.items()
        for control in area.locator(selector).and_(outside_forms).filter(visible=True).all()
        if not _NOT_IN_A_LINK.search(name := control.inner_text().partition("\n")[0])
    ]
    # A row of tabs hides most of its page, so it gets a turn for each tab.
    turns = [one for one in controls for _ in range(max(1, one[0].get_by_role("tab").count()))]
    for control, gesture, name in random.sample(turns, len(turns)):
        if did := gesture(page, control, random):  # a list may have nothing else on offer
            settle(page)
            return f"{name}: {did}"
    return reload(page, random)


def reset_axes(page, random):
    for button in page.locator(".modebar-btn[data-title='Reset axes']").all():
        button.dispatch_event("click")
    settle(page)
    return "Reset axes"


def go_back(page, random):
    if page.evaluate("navigation.canGoBack"):
        page.go_back()
        settle(page)
    return "Back"


def reload(page, random):
    page.reload()
    settle(page)
    return "Reload"


def walk(page, random, changes):
    """Visit every page once, and change that many controls on each. Yields what each step did."""
    for group, title in random.sample(PAGES, len(PAGES)):
        navigate(page, group, title)
        yield f"Go to {title}"
        for _ in range(changes):
            yield change_a_control(page, random)
            if random.random() < 0.3:
                yield random.choice([go_back, go_back, reload, reset_axes])(page, random)
