"""The turns in token ids that someone else made, found by the chat template's own tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tokenizers.decoders import DecodeStream

from explorer.detector.reading import Ids, Template
from explorer.models.encoding import common_prefix


@dataclass
class Span:
    """`ids[start:stop]` are a turn's text."""

    role: str
    start: int
    stop: int


class TurnFinder:
    """Only a leading turn can be the system's, and text of an unknown role is the user's."""

    def __init__(self, template: Template, tokenizer: Any) -> None:
        self._decoder, self._bos = tokenizer.backend_tokenizer, tokenizer.bos_token_id
        self.controls = {at for at, one in tokenizer.added_tokens_decoder.items() if one.special}
        self._roles = {_letters(mark): role for mark, role in self._marks(template).items() if mark}
        self._mark = re.compile("|".join(map(re.escape, sorted(self._roles, key=len)[::-1])))

    def spans(self, ids: Sequence[int], from_start: bool) -> list[Span]:
        spans: list[Span] = []
        role, start = None, 0
        marks = [(*one.span(), self._roles[one[0]]) for one in self._mark.finditer(_letters(ids))]
        for stop, next_start, next_role in [*marks, (len(ids), 0, None)]:
            if role == "system" and (spans or not from_start):
                role = "user"
            if role or self._decoder.decode(ids[start:stop]).strip():
                spans.append(Span(role or "user", start, stop))
            role, start = next_role, next_start
        return spans

    def decoded(self, ids: Sequence[int]) -> tuple[str, list[tuple[int, int]]]:
        """The text, and each token's place in it. Tokens that share a character share a place."""
        stream, text = DecodeStream(skip_special_tokens=False), ""
        offsets: list[tuple[int, int]] = []
        for count, token in enumerate(ids, 1):
            if piece := stream.step(self._decoder, token):
                offsets += [(len(text), len(text) + len(piece))] * (count - len(offsets))
                text += piece
        return text, offsets + [(len(text), len(text))] * (len(ids) - len(offsets))

    def _marks(self, template: Template) -> dict[Ids, str | None]:
        """Runs of the template's tokens, with the role of the text that follows each."""
        opening, asks = template.around(("user",))
        _, to_assistant, to_user, _, last = template.around(("user", "assistant") * 2)
        to_tool = template.around(("user", "assistant", "tool"))[2]
        system, after_system, _ = template.around(("system", "user"))
        closing = last[: common_prefix(last, to_user)]
        known = self.controls.intersection(opening + asks + to_user + system + after_system)
        marks: dict[Ids, str | None] = {(token,): None for token in known}
        starts = [(to_assistant, "assistant"), (asks, "assistant")]
        if known.intersection(to_tool):
            starts.insert(0, (to_tool, "tool"))
        # Some templates have no system turn, and put that text in the user's.
        if known.intersection(after_system):
            header = system[system[0] == self._bos and system[0] not in to_user :]
            # The header may go on with today's date, so its start is a mark too.
            starts += [(header, "system"), (header[: len(to_user) - len(closing)], "system")]
            starts.append((after_system, "user"))
        for mark, role in [*starts, (to_user, "user"), (opening, "user")]:
            header = mark[len(closing) :] if mark[: len(closing)] == closing else mark
            marks[mark] = role
            if known.intersection(header):
                marks[header] = role
                # A closing line break merges with one that starts the text.
                if self._decoder.decode(header[-1:]).isspace():
                    marks[mark[:-1]] = marks[header[:-1]] = role
        return marks


def _letters(ids: Sequence[int]) -> str:
    """A character for each token, so that a regular expression can search them."""
    return "".join(map(chr, ids))
