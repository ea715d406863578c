"""The encoding of a user's text file."""

import math

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def detected(content: bytes) -> charset_normalizer.CharsetMatch | None:
    """The text with its encoding, or None if it is in none of the usual ones."""
    # The library's scoring is for prose, and garbles a heading such as "Δp [Ω]" above digits.
    return charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS
    ).best()
