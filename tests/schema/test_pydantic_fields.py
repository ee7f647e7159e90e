"""Pydantic outside a model: `Field` on a parameter, its validators and its own types."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Generic, Literal, TypeVar

import pydantic
from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, BeforeValidator, Field

from twisted_mcp import Header

from ..support.wire import textOf
from .case import Case, definition, dumped, fits, loaded, schemaOf, serve, taking

T = TypeVar("T")


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]


class Page(BaseModel, Generic[T]):
    items: list[T] = Field(alias="rows")


class Fields(Case):
    def test_a_field_in_the_place_of_a_default(self):
        def search(
            query: str = Field(description="Words.", examples=["cat"]),
            limit: int = Field(10, ge=1),
            tags: list[str] = Field(default_factory=list),  # noqa: B008
            seen: list[int] = Field([]),  # noqa: B008
            after: str | None = Field(None, max_length=3),
        ) -> str:
            seen.append(1)
            return repr((query, limit, tags, seen, after))

        wire = serve(search)
        schema = definition(wire)["inputSchema"]
        self.assertEqual(schema["required"], ["query"])
        self.assertEqual(
            [schema["properties"][name] for name in ("query", "limit", "after")],
            [
                {"type": "string", "description": "Words.", "examples": ["cat"]},
                {"type": "integer", "minimum": 1, "default": 10},
                {"type": "string", "maxLength": 3},
            ],
        )
        for more in ({}, {"limit": None}):
            self.assertEqual(
                textOf(wire.call("search", query="", **more)), "('', 10, [], [1], None)"
            )
        self.assertIn("at least 1", textOf(wire.call("search", query="", limit=0)))

    def test_defaults_and_aliases_wherever_the_field_stands(self):
        def mail(
            from_: Annotated[str, Field(alias="from")],
            size: Annotated[int, Field(default=5)],
            /,
            reply: Annotated[str, Field(default_factory=lambda earlier: earlier["from_"])],
            copy: Annotated[str, Field(default="a")] = "b",
            to: str = Field("me", validation_alias=AliasChoices("recipient", "to")),
        ) -> str:
            return f"{from_} {size} {reply} {copy} {to}"

        wire = serve(mail)
        schema = definition(wire)["inputSchema"]
        self.assertEqual(list(schema["properties"]), ["from", "size", "reply", "copy", "recipient"])
        self.assertEqual(schema["required"], ["from"])
        self.assertEqual(textOf(wire.call("mail", **{"from": "ann"})), "ann 5 ann b me")
        self.assertIn('"from_" is unknown', textOf(wire.call("mail", from_="ann")))

    def test_an_alias_that_a_schema_cannot_say_is_refused(self):
        def clash(a: Annotated[int, Field(alias="b")], b: int): ...

        self.assertIn("two parameters", str(self.assertRaises(TypeError, serve, clash)))
        self.assertUnsupported(Annotated[int, Field(validation_alias=AliasPath("a", 0))], "a path")

    def test_a_field_in_a_plain_dataclass(self):
        @dataclass
        class Box:
            size: int = Field(5, alias="n", gt=0)

        self.assertEqual([loaded(Box, sent).size for sent in ({}, {"n": 2})], [5, 2])
        self.assertRefuses(Box, {"n": 0}, "greater than 0")

    def test_what_is_added_to_a_schema_by_hand_is_enforced(self):
        annotation = Annotated[str, Field(json_schema_extra={"enum": ["a"], "x-kept": 1})]
        self.assertEqual(schemaOf(annotation), {"type": "string", "enum": ["a"], "x-kept": 1})
        self.assertLoads(annotation, "a", "a")
        self.assertRefuses(annotation, "b", "enum")


class HandedOver(Case):
    def test_what_is_published_and_what_is_enforced_agree(self):
        for annotation, good, value, bad in [
            (Annotated[str, AfterValidator(str.lower), Field(max_length=2)], "Ab", "ab", 5),
            (
                Annotated[str, pydantic.StringConstraints(to_lower=True, min_length=2)],
                "AB",
                "ab",
                "a",
            ),
            (Annotated[str, Field(pattern=r"^\p{L}+$")], "é", "é", "1"),
            (Annotated[int, Field(strict=True)], 1, 1, "1"),
            (Annotated[Decimal, Field(decimal_places=1)], "1.5", Decimal("1.5"), []),
            (pydantic.PositiveInt, 1, 1, 0),
            (list[pydantic.HttpUrl] | None, ["http://a/"], [pydantic.HttpUrl("http://a/")], [""]),
            (
                Annotated[Cat | Dog, Field(discriminator="kind")],
                {"kind": "dog"},
                Dog(kind="dog"),
                {},
            ),
            (Page[int], {"rows": [1]}, Page[int](rows=[1]), {"rows": ["x"]}),
        ]:
            schema = definition(taking(annotation)[0])["inputSchema"]
            self.assertTrue(fits(schema, {"x": good}) and not fits(schema, {"x": bad}), annotation)
            self.assertLoads(annotation, good, value)
            self.assertRefuses(annotation, bad)

    def test_a_validator_sees_what_was_sent_and_its_complaint_is_shown(self):
        def split(value):
            if value == "":
                raise ValueError("give at least one")
            return value.split(",") if isinstance(value, str) else value

        words = Annotated[list[str], BeforeValidator(split)]
        for sent in ("a,b", ["a", "b"], '["a", "b"]'):
            self.assertLoads(words, sent, ["a", "b"])
        self.assertRefuses(words, "", "give at least one")

    def test_our_own_marks_and_forms_still_apply(self):
        annotation = Annotated[str | None, AfterValidator(str), "Where.", Header("Region")]
        expected = {"type": "string", "description": "Where.", "x-mcp-header": "Region"}
        self.assertEqual(schemaOf(annotation), expected)
        pets = schemaOf(Annotated[Cat | Dog, Field(discriminator="kind", description="A pet.")])
        self.assertEqual((len(pets["anyOf"]), pets["description"]), (2, "A pet."))
        self.assertNotIn("$ref", str(pets))


class Results(Case):
    def test_what_stands_for_a_model_is_checked_as_one(self):
        self.assertEqual(dumped(Page[int], Page(rows=[1])), {"rows": [1]})
        self.assertEqual(dumped(Cat, {"kind": "cat"}), {"kind": "cat", "lives": 9})
        self.assertBadResult(Page[int], Page(rows=["x"]), "valid integer")
        self.assertBadResult(Cat, {"kind": "dog"}, '"kind"')

    def test_its_own_types(self):
        url = pydantic.HttpUrl("http://a/")
        self.assertEqual(dumped(list[pydantic.HttpUrl], [url, "http://a/"]), ["http://a/"] * 2)
        self.assertEqual(dumped(dict, {"a": pydantic.SecretStr("x")}), {"a": "**********"})

    def test_a_result_never_contradicts_its_schema(self):
        class Loose(BaseModel):
            note: str = None

        class Stamped(BaseModel):
            at: str

            @pydantic.field_serializer("at")
            def length(self, at):
                return len(at)

        self.assertEqual(dumped(Loose, Loose()), {"note": None})
        self.assertBadResult(Stamped, Stamped(at="x"), 'field "at"')
