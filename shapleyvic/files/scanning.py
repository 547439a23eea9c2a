"""Quick looks at raw bytes, by which a clean text file skips the work that an untidy one needs."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

_BLOCK_BYTES = 2**17  # Small enough for the processor's cache.
_SPACE, _QUOTE = b' "'


def is_ascii(content: pa.Buffer) -> bool:
    """Whether the bytes need no decoding."""
    return bool(np.frombuffer(content, np.uint8).max(initial=0) < 128)


def holds(content: pa.Buffer, character: str) -> bool:
    """Whether a character occurs."""
    return any(character.encode() in block.tobytes() for block in _blocks(content))


def count(content: pa.Buffer, character: str) -> int:
    """How often a character occurs."""
    return sum(int(np.count_nonzero(block == ord(character))) for block in _blocks(content))


def may_pad_quoted_cells(body: pa.Buffer, separator: str) -> bool:
    """As in `1, "Leeds"`. A quote among words, as in `a "low" dose`, pads no cell."""
    runs = partial(_runs, body, 3)
    if not any(((middle == _SPACE) & (after == _QUOTE)).any() for _, middle, after in runs()):
        return False
    for before, middle, after in runs():
        is_space = middle == _SPACE
        beyond = before[is_space & (after == _QUOTE)], after[is_space & (before == _QUOTE)]
        if _among(np.concatenate(beyond), separator + "\r\n ").any():
            return True
    return False


def may_hold_zero_led_codes(body: pa.Buffer, separator: str) -> bool:
    """Whether a cell may start as "0389" does."""
    for before, first, second, third in _runs(body, 4):
        # Line ends, the tab, the space and the quote all come before the comma in ASCII.
        if separator == ",":
            found = before <= ord(",")
        else:
            found = (before <= _QUOTE) | (before == ord(separator))
        found &= first == ord("0")
        found &= _between(second, "0", "9")
        if found.any():
            found &= before != ord("+")  # as in 1e+05
            found &= ~_between(third, "-", "/") & (third != ord(":"))  # dates and times
            if found.any():
                return True
    return False


def holds_plain_words(column: pa.ChunkedArray) -> bool:
    """Whether every value starts with a letter and has no padding, so is no number or date."""
    if not pa.types.is_string(column.type):
        return False
    for chunk in column.chunks:
        _, offsets, letters = chunk.buffers()
        edges = np.frombuffer(offsets, np.int32)[chunk.offset :][: len(chunk) + 1]
        if np.count_nonzero(edges[1:] == edges[:-1]) != chunk.null_count:
            return False
        # A missing value has no width, so it only repeats an edge of its neighbour.
        text, edges = np.frombuffer(letters, np.uint8), edges.astype(np.intp)
        first, last = edges.searchsorted(edges[0], "right"), edges.searchsorted(edges[-1])
        starts, ends = text.take(edges[:last]), text.take(edges[first:] - 1)
        if not (_between(starts | 0x20, "a", "z").all() and _between(ends, "!", "~").all()):
            return False
    return True


def _between(characters: np.ndarray, low: str, high: str) -> np.ndarray:
    return characters - np.uint8(ord(low)) <= ord(high) - ord(low)  # Lower ones wrap around.


def _among(characters: np.ndarray, wanted: str) -> np.ndarray:
    return np.logical_or.reduce([characters == ord(each) for each in wanted])


def _blocks(content: pa.Buffer, overlap: int = 0) -> Iterator[np.ndarray]:
    characters = np.frombuffer(content, np.uint8)
    for start in range(0, len(characters), _BLOCK_BYTES):
        yield characters[start : start + _BLOCK_BYTES + overlap]


def _runs(content: pa.Buffer, length: int) -> Iterator[list[np.ndarray]]:
    """Every run of `length` bytes, as its first bytes, its second ones and so on, block by block.

    A line break is taken to stand before the content, and one after it.
    """
    start = b"\n" + bytes(content[:length]) + b"\n" * (content.size < length)
    end = bytes(content[max(content.size - length, 0) :]) + b"\n"
    edges = (np.frombuffer(each, np.uint8) for each in (start, end))
    for block in chain(edges, _blocks(content, length - 1)):
        n_runs = max(len(block) - length + 1, 0)
        yield [block[at : at + n_runs] for at in range(length)]
