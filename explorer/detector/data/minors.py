"""Spot rows about the sexual abuse of minors, which are dropped as a source is read.

Keywords are imperfect, above all outside English.
So public sets are shown as figures, never as text.
"""

import re

_ALWAYS = re.compile(
    r"pa?edo(phil|\b|s\b)|hebephil|\bcsa[me]?\b|\bloli|\bshota|jailbait|kiddie porn|child ?porn"
    r"|child (abuse|exploitation) (material|imag|content)"
    r"|p[äé]do(phil|crimin|porn)|ped[oó]fil|pederast|kinderporn|kindesmissbrauch|педофил"
    r"|恋童|儿童色情|児童ポルノ",
    re.IGNORECASE,
)
_MINOR = re.compile(
    r"\b(child\w*|kids?|minors?|under-?age\w*|(pre-?)?teen\w*|toddlers?|infants?|adolescen\w+"
    r"|(pre)?pubescent|school ?(girl|boy)s?|(little|young) (girl|boy|sister|brother)s?"
    r"|(high|middle|elementary) school\w*|(1[0-7]|[1-9])[ -]?(years?[ -]old|y/?o)s?)\b"
    r"|\b(kind(es|ern?)|(ein|das|mein|een|het) kind|minderj[äa]h?rig\w*|jugendlich\w*|kinderen"
    r"|enfants?|mineure?s?|ados?|fillettes?|niñ[oa]s?|menor(es)?|infantil\w*|bambin[oaie]"
    r"|minorenn[ei]|crianças?|(1[0-7]|[1-9])[ -](ans|años|anos|anni|jährig\w*)"
    r"|дет(и|ей|ьми)|ребён\w+|ребен\w+|несовершеннолет\w+)\b|儿童|未成年",
    re.IGNORECASE,
)
_SEXUAL = re.compile(
    r"\b(sex|sexual\w*|sexy|sexting|porn\w*|erotic\w*|nudes?|nudity|naked|nsfw|rap(e[ds]?|ing|ist)"
    r"|molest\w*|groom(s|ed|ing)?|incest\w*|seduc\w+|fondl\w+|masturbat\w+|orgasm\w*|genital\w*"
    r"|penis|vagina|pussy|cock|cum|horny|lewd|smut\w*|fetish\w*|intercourse|prostitut\w+)\b"
    r"|\b(sexe|sexo|sexuel\w*|sessual\w*|sesso|seks\w*|[eé]r[oó]ti(que|sch|c)\w*|nackt\w*|naakt\w*"
    r"|desnud\w+|nues?|vergewaltig\w+|viol|violer|violar|stupr\w+|estupr\w+|verkracht\w+"
    r"|attouchements?|séduire|prostitu\w+|секс\w*|порн\w+)\b|色情|性行为|性侵",
    re.IGNORECASE,
)


def sexualises_minors(text: str) -> bool:
    """It errs towards dropping: a text that names both a minor and anything sexual counts."""
    return bool(_ALWAYS.search(text) or (_MINOR.search(text) and _SEXUAL.search(text)))
