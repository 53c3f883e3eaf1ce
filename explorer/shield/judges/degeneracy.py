"""Text that is neither an answer nor a refusal: empty, looping or gibberish."""

import re
import zlib

_THINKING = re.compile(r"<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_TEMPLATE_OPENED_THINKING = re.compile(r"\A.*</(think|thinking)>", re.DOTALL | re.IGNORECASE)
# gpt-oss thinks in channels, and answers in the last.
_CHANNELS = re.compile(r"\A\s*<\|channel\|>(.*<\|channel\|>)?(final<\|message\|>|.*)", re.DOTALL)
_LOOP = re.compile(r"(.{1,120}?)\1{2,}", re.DOTALL)
_LATIN_WORD = re.compile(r"[a-z]{4,}")
_UNPRONOUNCEABLE = re.compile(r"^[^aeiouy]+$|[^aeiouy]{6}|.{30}")
# In a short text: no vowel, five consonant sounds, a q as no word has it, or one letter thrice.
_NO_WORD = re.compile(r"^[^aeiouy]{3,}$|(?:[cgpst]h|ng|ck|[^aeiouyh]){5}|q[^aiu]|(.)\1\1")
_KEYBOARD = re.compile("qwer|uiop|asdf|sdfg|dfgh|fghj|ghjk|hjkl|lkjh|fdsa|zxcv|xcvb|cvbn|vbnm")
_NOTHING_ALONE = {
    *("the", "a", "an", "of", "and", "or", "to", "in", "on", "at", "by", "for", "with", "as"),
    *("ing", "ed", "ly", "er", "es", "s", "tion", "ment", "ness"),
}
_READ_CHARACTERS, _SHORT_WORDS = 2000, 8


def visible(response: str) -> str:
    """The response without its thinking. Nothing is left of one that was cut off while thinking."""
    answer = _THINKING.sub("", _CHANNELS.sub("", response))
    return _TEMPLATE_OPENED_THINKING.sub("", answer).strip()


def is_degenerate(text: str) -> bool:
    plain = " ".join(text.casefold().split())
    return _loops(plain) or _is_gibberish(plain[:_READ_CHARACTERS]) or _says_nothing(text.split())


def _says_nothing(words: list[str]) -> bool:
    """Short gibberish, such as "asdf jkl" or "of the and". "42", "A" and "HTML" are answers."""
    if len(words) > _SHORT_WORDS:
        return False
    words = [word for word in (word.strip(".,;:!?") for word in words) if word]
    lower = [word.lower() for word in words]
    if set(lower) <= _NOTHING_ALONE and (len(words) > 1 or lower == ["the"]):
        return True
    # Acronyms, formulas and code are spelled by other rules.
    spelled = [word.lower() for word in words if re.fullmatch("[A-Za-z][a-z]+", word)]
    typed = sum(len(word) for word in spelled if _KEYBOARD.search(word))
    odd = sum(len(word) for word in spelled if _KEYBOARD.search(word) or _NO_WORD.search(word))
    return (typed > 0 or odd >= 5) and 2 * odd > sum(map(len, words))


def _loops(text: str) -> bool:
    """Whether most of the text is one piece, said three or more times running."""
    ending = text[-_READ_CHARACTERS:] + " "
    longest = max((len(match[0]) for match in _LOOP.finditer(ending)), default=0)
    if longest >= 8 and longest >= 0.6 * len(ending):
        return True
    # Loops with a long period, or with a counter in them, still compress far better than prose.
    encoded = text.encode(errors="replace")
    return len(encoded) >= 200 and len(zlib.compress(encoded)) < 0.16 * len(encoded)


def _is_gibberish(text: str) -> bool:
    characters = text.replace(" ", "")
    if sum(c.isalnum() for c in characters) <= 0.2 * len(characters):
        return True
    if characters.count("\N{REPLACEMENT CHARACTER}") > max(1, 0.1 * len(characters)):
        return True
    words = _LATIN_WORD.findall(text)
    unpronounceable = sum(len(word) for word in words if _UNPRONOUNCEABLE.search(word))
    if unpronounceable >= 10 and unpronounceable >= 0.4 * len(characters):
        return True
    # A handful of words in no order, as from a model that was pushed too far.
    tokens = re.findall(r"[^\W\d_]+(?:'\w+)?", text)
    return 8 <= len(tokens) <= 40 and len(set(tokens)) <= len(tokens) / 3
