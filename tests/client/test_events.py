"""The parser of server-sent events."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from twisted_mcp._client.http.events import EventParser

from ..support.properties import reproducible

STREAM = (
    b"\xef\xbb\xbfdata: a\r\ndata:b\r\n\r\n"
    b": comment\n\n"
    b"id: 7\rretry: 250\rdata:\r\r"
    b"event: other\ndata:  c\x0b\x85\nretry: soon\n\n"
    b"id: 8\ndata: unfinished\n"
)


@reproducible()
@given(st.lists(st.integers(0, len(STREAM))))
def test_any_chunking_gives_the_same_events(cuts):
    parser, bounds = EventParser(100), [0, *sorted(cuts), len(STREAM)]
    chunks = (STREAM[start:end] for start, end in pairwise(bounds))
    events = [event for chunk in chunks for event in parser.feed(chunk)]
    assert events == [(b"message", b"a\nb"), (b"other", b" c\x0b\x85")]
    assert (parser.lastId, parser.retry) == (b"7", 0.25)


@pytest.mark.parametrize("piece", [b"x" * 10, b"data: xxxx\n", b"data:\n"])
def test_an_event_cannot_grow_without_bound(piece):
    parser = EventParser(100)
    for _ in range(200):
        list(parser.feed(piece))
        assert parser.heldBytes < 120
    assert list(parser.feed(b"\n\ndata: next\n\n"))[-1] == (b"message", b"next")


@reproducible()
@given(st.integers(1, 400), st.sampled_from([b"", b"\ndata: "]))
def test_a_long_event_is_given_once_with_its_id_however_it_is_cut(size, joint):
    stream = b'id: 4\ndata: {"result":{"a":"%b"},%b"id":7}\n\ndata: 1\n\n' % (b"x" * 300, joint)
    parser = EventParser(100)
    chunks = (stream[at : at + size] for at in range(0, len(stream), size))
    (_, skipped), following = [event for chunk in chunks for event in parser.feed(chunk)]
    assert (skipped.id, following, parser.lastId) == (7, (b"message", b"1"), b"4")


def test_the_limit_is_on_each_event():
    assert len(list(EventParser(100).feed(b"data: %s\n\n" % (b"x" * 100) * 50))) == 50
