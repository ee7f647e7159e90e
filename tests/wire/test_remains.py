"""What can be told of a message from its two ends."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from twisted_mcp._wire.remains import Remains

from ..support.properties import reproducible

BULK = b'{"text":"%b","rows":[{"id":9}]}' % (b'{\\"\\\\' * 400)
CASES = [
    (b'{"jsonrpc":"2.0","id":3,"result":%b}', 3, "reply"),
    (b'{"result":%b,"jsonrpc":"2.0","id":3}', 3, "reply"),
    (b'{"jsonrpc":"2.0","result":%b,"id":3}\r', 3, "reply"),
    (b'{"result":%b,"id":"a b/\\"c","error":null}', 'a b/"c', "reply"),
    (b'\xef\xbb\xbf { "error": null, "id": 3, "method": null, "result": %b }', 3, "reply"),
    (b'{"error":%b,"id":null,"jsonrpc":"2.0"}', None, "reply"),
    (b'{"result":%b,"x":"odd " quote","id":3}', 3, "reply"),
    # Cut off after an object that has an id of its own, and within the real id.
    (b'{"result":{"a":%b,"b":{"n":1,"id":4}', None, "reply"),
    (b'{"result":%b,"jsonrpc":"2.0","id":3', None, "reply"),
    (b'{"method":"tools/call","params":%b,"jsonrpc":"2.0","id":-3}', -3, "call"),
    (b'{"params":%b,"id":3,"method":"tools/call"}', 3, "call"),
    (b'{"jsonrpc":"2.0","method":"notifications/message","params":%b}', None, "call"),
    (b'{"level":"info","result":%b}', None, "noise"),
    (b'got {"result":%b,"jsonrpc":"2.0","id":3}', None, "noise"),
]


@pytest.mark.parametrize(("shape", "id", "kind"), CASES, ids=range(len(CASES)))
def test_its_id_and_kind_are_found_at_either_end(shape, id, kind):
    remains = Remains(shape % BULK)
    assert (remains.id, remains.isReply, remains.isCall) == (id, kind == "reply", kind == "call")


@reproducible()
@given(st.sampled_from(CASES), st.integers(1, 700))
def test_any_chunking_gives_the_same(case, size):
    data, remains = case[0] % BULK, Remains()
    for at in range(0, len(data), size):
        remains.add(data[at : at + size])
    assert remains.envelope() == Remains(data).envelope()
