"""Serving one annotation at a time, as an argument or as a result."""

import json

import jsonschema_rs
from twisted.trial.unittest import SynchronousTestCase

from twisted_mcp import Toolset

from ..support.schemas import STATELESS
from ..support.wire import Wire, textOf


def serve(function, revision=STATELESS, **options):
    tools = Toolset()
    tools.tool(function, **options)
    return Wire([tools], revision)


def definition(wire):
    [tool] = wire.result("tools/list")["tools"]
    return tool


def fits(schema, value):
    return jsonschema_rs.validator_for(schema, offline=True).is_valid(value)


def taking(annotation):
    """A wire to a tool `take(x)`, and the list of what it has been given."""
    taken = []

    def take(x: annotation) -> None:
        taken.append(x)

    return serve(take), taken


def giving(annotation, value):
    def give() -> annotation:
        return value

    return serve(give)


def schemaOf(annotation):
    return definition(taking(annotation)[0])["inputSchema"]["properties"]["x"]


def loaded(annotation, sent):
    wire, taken = taking(annotation)
    result = wire.call("take", x=sent)
    assert not result.get("isError"), textOf(result)
    return taken[0]


def refusal(annotation, sent):
    wire, taken = taking(annotation)
    result = wire.call("take", x=sent)
    assert result.get("isError") and not taken, taken
    return textOf(result)


def dumped(annotation, value):
    """The bare value, once it is seen to fit the schema and to agree with the structured one."""
    wire = giving(annotation, value)
    result = wire.call("give")
    assert not result.get("isError"), textOf(result)
    bare = json.loads(textOf(result))
    assert result["structuredContent"] in (bare, {"result": bare})
    assert fits(definition(wire).get("outputSchema", {}), result["structuredContent"])
    return bare


class Case(SynchronousTestCase):
    def assertLoads(self, annotation, sent, expected):
        # By repr as well, since True == 1 == 1.0.
        value = loaded(annotation, sent)
        self.assertEqual((value, repr(value)), (expected, repr(expected)))

    def assertTravels(self, annotation, sent, value):
        """`sent` fits the published schema, becomes `value`, and is what `value` becomes."""
        self.assertTrue(fits(definition(taking(annotation)[0])["inputSchema"], {"x": sent}))
        self.assertLoads(annotation, sent, value)
        self.assertEqual(dumped(list[annotation], [value]), [sent])

    def assertRefuses(self, annotation, sent, saying=""):
        self.assertIn(saying, refusal(annotation, sent))

    def assertBadResult(self, annotation, value, saying=""):
        result = giving(annotation, value).call("give")
        self.assertTrue(result.get("isError"), result)
        self.assertNotIn("structuredContent", result)
        self.assertIn(saying, textOf(result))
        self.assertEqual(len(self.flushLoggedErrors()), 1)

    def assertUnsupported(self, annotation, saying=""):
        message = str(self.assertRaises(TypeError, taking, annotation))
        self.assertIn('tool "take": parameter "x"', message)
        self.assertIn(saying, message)
