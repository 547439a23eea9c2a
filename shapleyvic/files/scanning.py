"""Quick looks at raw bytes, by which a clean text file skips the work that an untidy one needs."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

_BLOCK_BYTES = 2**17  # Small enough for the processor's cache.


def count_lines(body: memoryview) -> int:
    """The last line need not end in a line break."""
    blocks = _blocks(np.frombuffer(body, np.uint8)[:-1])
    return 1 + sum(int(np.count_nonzero(x[:_BLOCK_BYTES] == ord("\n"))) for _, x in blocks)


def has_space_before_quote(body: memoryview) -> bool:
    """As in `1, "Leeds"`."""
    blocks = _blocks(np.frombuffer(body, np.uint8))
    return any(((x[:-1] == ord(" ")) & (x[1:] == ord('"'))).any() for _, x in blocks)


def may_hold_zero_led_codes(body: memoryview, separator: str) -> bool:
    """Whether a cell may start as "0389" does."""
    if re.match(rb"0\d", body):
        return True
    content = np.frombuffer(body, np.uint8)
    for start, block in _blocks(content):
        before, first, second = block[:-2], block[1:-1], block[2:]
        # Line ends, the tab, the space and the quote all come before the comma in ASCII.
        if separator == ",":
            found = before <= ord(",")
        else:
            found = (before <= ord('"')) | (before == ord(separator))
        found &= first == ord("0")
        found &= _between(second, "0", "9")
        if found.any():
            third = content.take(start + 3 + np.flatnonzero(found), mode="clip")
            if not np.isin(third, list(b"-./:")).all():  # Those are dates and times.
                return True
    return False


def holds_plain_words(column: pa.ChunkedArray) -> bool:
    """Whether every value starts with a letter and has no padding, so is no number or date."""
    if not pa.types.is_string(column.type):
        return False
    for chunk in column.chunks:
        _, offsets, letters = chunk.buffers()
        edges = np.frombuffer(offsets, np.int32)[chunk.offset :][: len(chunk) + 1]
        starts, ends = edges[:-1], edges[1:]
        if not (filled := ends > starts).all():
            starts, ends = starts[filled], ends[filled]
        if len(starts) != len(chunk) - chunk.null_count:
            return False
        text = np.frombuffer(letters, np.uint8)
        lower_case = text.take(starts) | 0x20
        if not (_between(lower_case, "a", "z") & _between(text.take(ends - 1), "!", "~")).all():
            return False
    return True


def _between(characters: np.ndarray, low: str, high: str) -> np.ndarray:
    return characters - np.uint8(ord(low)) <= ord(high) - ord(low)  # Lower ones wrap around.


def _blocks(content: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks with their starts. They overlap, so that any three bytes in a row share one."""
    for start in range(0, len(content), _BLOCK_BYTES):
        yield start, content[start : start + _BLOCK_BYTES + 2]
