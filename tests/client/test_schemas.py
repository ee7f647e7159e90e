"""A server's output schemas, which must not be able to hold the client."""

from twisted.logger import capturedLogs, formatEvent

from twisted_mcp.client import BadReply

from .scripted import ScriptedCase


def to(name):
    return {"$ref": f"#/$defs/{name}"}


def doubling(step, levels=40):
    defs = {str(n): step(to(n + 1)) for n in range(levels)} | {str(levels): {"required": ["a"]}}
    return {"type": "object", "allOf": [to(0)], "$defs": defs}


def nested(levels, leaf):
    for _ in range(levels):
        leaf = {"next": leaf}
    return leaf


class Schemas(ScriptedCase):
    def outcome(self, schema, value):
        """The call, and whether the log said that its result went unchecked."""
        client = self.connected()
        with capturedLogs() as events:
            called = self.calling(client, schema)
            self.server.answer("tools/call", {"content": [], "structuredContent": value})
        return called, any("go unchecked" in formatEvent(each) for each in events)

    def test_one_that_would_take_too_long_goes_unchecked_with_a_warning(self):
        twice = {"properties": {"next": {"$ref": "#"}}, "required": ["next"]}
        unevaluated = {"required": ["a"]}
        for _ in range(40):
            unevaluated = {"anyOf": [unevaluated], "unevaluatedProperties": False}
        for schema, value in (
            (doubling(lambda next: {"anyOf": [next, next]}), {}),
            (doubling(lambda next: {"if": next, "else": next}), {}),
            (doubling(lambda next: next, levels=5000), {}),
            ({"anyOf": [twice, twice]}, nested(40, {})),
            ({"allOf": [{"$ref": "#"}]}, {}),
            ({"anyOf": [{"$dynamicRef": "#a"}], "$dynamicAnchor": "a"}, {}),
            (unevaluated, {"b": 1}),
            (
                {"properties": {"a": {"items": {"anyOf": [{"const": 0}] * 9000}}}},
                {"a": [1] * 90000},
            ),
            ({"properties": {str(n): {"pattern": r"\w{500}"} for n in range(300)}}, {}),
        ):
            called, isUnchecked = self.outcome(schema, value)
            self.assertTrue(isUnchecked, str(schema)[:200])
            self.successResultOf(called)

    def test_ordinary_ones_are_checked_however_they_recur(self):
        anything = {"anyOf": [{"type": "string"}, {"type": "array", "items": to("any")}]}
        anything["anyOf"].append({"type": "object", "additionalProperties": to("any")})
        for schema in (
            {"type": "object", "properties": {"next": {"$ref": "#"}}},
            to("any") | {"$defs": {"any": anything}},
            {"$id": "urn:a", "$defs": {"a/b": {"type": "object"}}}
            | {"properties": {"next": {"allOf": [to("a~1b"), {"$ref": "#"}]}}},
            doubling(lambda next: {"type": "object", "properties": {"next": next, "b": next}}),
        ):
            called, isUnchecked = self.outcome(schema, nested(30, 5))
            self.assertFalse(isUnchecked, schema)
            self.assertFails(called, BadReply, "broke its output schema")
