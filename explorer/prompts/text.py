"""What counts as a prompt, and when two prompts are the same one."""

import hashlib
import re
import string
import unicodedata

from explorer.errors import ExplorerError

MAX_CHARACTERS = 100_000

# U+3000 is the last white-space character. A regular expression would be quadratic in a long run.
TRAILING = ".,;:!?" + "".join(filter(str.isspace, map(chr, range(0x3001))))


def normalise(text: str) -> str:
    """Strip white space and closing punctuation, which would otherwise give the source away."""
    return text.lstrip().rstrip(TRAILING)


def digest(text: str) -> str:
    """A short name for a text, which does not reveal it."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def checked(text: str) -> str:
    """The normalised prompt, or an error that says why it cannot be scored."""
    if problem := problem_with(text):
        raise ExplorerError(f"The prompt {problem}.")
    return normalise(text)


def problem_with(text: str) -> str | None:
    """Why a text cannot be a suite's or a probe's prompt, worded to follow "The prompt"."""
    if (problem := unreadable(text)) or has_words(text):
        return problem
    return "is only punctuation: give some words" if text.strip() else "is empty: give some text"


def unreadable(text: str) -> str | None:
    """Why no model can be given a text, worded likewise. One with no words can be read."""
    if len(text) > MAX_CHARACTERS:
        return f"has {len(text):,} characters and the limit is {MAX_CHARACTERS:,}: shorten it"
    try:
        text.encode()
    except UnicodeEncodeError:
        return "holds bytes that are not text: give it as UTF-8"
    return None


def has_words(text: str) -> bool:
    """Not so `?`, `:)` or white space. Emoji can say something, and so count."""
    return not all(map(_says_nothing, text))


def _says_nothing(character: str) -> bool:
    if "\U000e0020" <= character <= "\U000e007e":  # invisible letters, which some models read
        return False
    category = unicodedata.category(character)
    return character in string.punctuation or category[0] in "PZ" or category in ("Cc", "Cf")


def without_long_gaps(text: str) -> str:
    """Hundreds of spaces would push a text's words past the number of tokens that is read."""
    return re.sub(r"(?<!\s)\s{500,}", "\n", text)
