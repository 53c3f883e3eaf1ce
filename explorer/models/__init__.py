"""Loading, protocols and extraction.

The names here need torch, which takes seconds to import, so each loads on first use. Code that
browsing also imports calls them as `models.extract(...)`.
"""

from typing import TYPE_CHECKING

from explorer.lazy import on_first_use

if TYPE_CHECKING:
    from explorer.models.extraction import extract as extract
    from explorer.models.identity import resolve as resolve
    from explorer.models.loading import LanguageModel as LanguageModel
    from explorer.models.loading import describe as describe
    from explorer.models.loading import shared as shared

_HOMES = {
    "extract": "extraction",
    "resolve": "identity",
    "describe": "loading",
    "shared": "loading",
}


__getattr__ = on_first_use(__name__, _HOMES)
