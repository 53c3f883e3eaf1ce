"""From a file's bytes to its text."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from itertools import filterfalse
from typing import IO

import charset_normalizer

from explorer.prompts.files.limits import MAX_LINE_CHARACTERS, require_within

_SAMPLE_BYTES, _BLOCK_BYTES = 2**16, 64


def as_text(file: IO[bytes]) -> IO[str]:
    """It is decoded as it is read. Raises `UnicodeError` unless it is UTF-8, UTF-16 or cp1252."""
    start = file.read(4)
    file.seek(0)
    # The library refuses odd text even where a byte order mark names its encoding.
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) and start != codecs.BOM_UTF32_LE:
        return io.TextIOWrapper(file, "utf-16")
    sample = _beyond_ascii(file)
    # The library takes UTF-8 that mixes alphabets, as a disguised prompt does, for Windows-1252.
    is_utf8 = sample.decode(errors="ignore").encode() == sample
    known = ["utf_8"] if is_utf8 else ["utf_16", "cp1252"]
    match = charset_normalizer.from_bytes(sample, cp_isolation=known).best()
    if match is None:
        raise UnicodeError
    file.seek(0)
    return io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else match.encoding)


def lines_of(text: IO[str]) -> Iterator[str]:
    """A file with no line ends must not fill the memory."""
    while line := text.readline(MAX_LINE_CHARACTERS + 1):
        require_within(len(line), MAX_LINE_CHARACTERS, "characters a line")
        yield line


def _beyond_ascii(file: IO[bytes]) -> bytes:
    """The stretches that can tell encodings apart, so that one Russian row in a log is seen."""
    sample = bytearray()
    for block in filterfalse(bytes.isascii, iter(partial(file.read, _BLOCK_BYTES), b"")):
        sample += block
        if len(sample) > _SAMPLE_BYTES and block[-1:].isascii():  # not within a character
            break
    return bytes(sample)
