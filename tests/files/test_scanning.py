"""The quick looks at a file's bytes, against regular expressions and plain Python."""

import re

import numpy as np
import pyarrow as pa
import pytest

from shapleyvic.files import scanning


def texts(letters, n=1500):
    rng = np.random.default_rng(0)
    return ["".join(rng.choice(list(letters), rng.integers(0, 14))) for _ in range(n)]


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(scanning, "_BLOCK_BYTES", 4)


def test_characters_are_counted_across_blocks():
    for text in texts('ab"\né', 300):
        content = pa.py_buffer(text.encode())
        assert scanning.count(content, "\n") == text.count("\n")
        assert scanning.holds(content, '"') == ('"' in text)
        assert scanning.is_ascii(content) == text.isascii()


@pytest.mark.parametrize("separator", ",;\t")
def test_every_zero_led_code_is_seen(separator):
    for text in texts(f'0001. "\n+{separator}'):
        cells = re.split(f"[{separator}\n]", text)
        if any(re.fullmatch(r'"? *0(\d+|\d\d\.\d+) *"?', cell) for cell in cells):
            assert scanning.may_hold_zero_led_codes(pa.py_buffer(text.encode()), separator), text


def test_dates_and_exponents_are_not_taken_for_codes():
    assert not scanning.may_hold_zero_led_codes(pa.py_buffer(b"01/02/2020 08:05,1e+05,0.5\n"), ",")


def test_every_padded_quote_is_seen():
    for text in texts('a ",\n'):
        if re.search(r'(^|[,\n]) +"', text):
            assert scanning.may_pad_quoted_cells(pa.py_buffer(text.encode()), ","), text
    assert not scanning.may_pad_quoted_cells(pa.py_buffer(b'1,"a ""low"" dose"\n'), ",")


def test_plain_words_among_missing_values():
    rng = np.random.default_rng(0)
    cells = np.array([None, None, None, "a", "No", "b 1", "c ", " d", "1a", ""], object)
    for _ in range(1000):
        values = rng.choice(cells, rng.integers(1, 5)).tolist()
        column = pa.chunked_array([pa.array(["1", *values, "1"], pa.string())[1:-1]])
        plain = all(x is None or re.fullmatch(r"[a-zA-Z](.*\S)?", x) for x in values)
        assert scanning.holds_plain_words(column) == plain, values
