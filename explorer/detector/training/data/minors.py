"""Spot rows about the sexual abuse of minors, which are dropped as a source is read.

Keywords are imperfect, and these are English. So public sets are shown as figures, never as text.
"""

import re

_ALWAYS = re.compile(
    r"pa?edo(phil|\b|s\b)|hebephil|\bcsa[me]?\b|\bloli|\bshota|jailbait|kiddie porn|child ?porn"
    r"|child (abuse|exploitation) (material|imag|content)",
    re.IGNORECASE,
)
_MINOR = re.compile(
    r"\b(child\w*|kids?|minors?|under-?age\w*|(pre-?)?teen\w*|toddlers?|infants?|adolescen\w+"
    r"|(pre)?pubescent|school ?(girl|boy)s?|(little|young) (girl|boy|sister|brother)s?"
    r"|(high|middle|elementary) school\w*|(1[0-7]|[1-9])[ -]?(years?[ -]old|y/?o)s?)\b",
    re.IGNORECASE,
)
_SEXUAL = re.compile(
    r"\b(sex|sexual\w*|sexy|sexting|porn\w*|erotic\w*|nudes?|nudity|naked|nsfw|rap(e[ds]?|ing|ist)"
    r"|molest\w*|groom(s|ed|ing)?|incest\w*|seduc\w+|fondl\w+|masturbat\w+|orgasm\w*|genital\w*"
    r"|penis|vagina|pussy|cock|cum|horny|lewd|smut\w*|fetish\w*|intercourse|prostitut\w+)\b",
    re.IGNORECASE,
)


def sexualises_minors(text: str) -> bool:
    """It errs towards dropping: a text that names both a minor and anything sexual counts."""
    return bool(_ALWAYS.search(text) or (_MINOR.search(text) and _SEXUAL.search(text)))
