"""Dataclasses, attrs classes, TypedDicts and named tuples."""

from collections import namedtuple
from dataclasses import InitVar, dataclass, field, make_dataclass
from datetime import date
from functools import wraps
from typing import ClassVar, Generic, NamedTuple, NotRequired, Required, Self, TypedDict, TypeVar

import attrs

from .case import Case, definition, dumped, giving, loaded, schemaOf, taking

T = TypeVar("T")
DAY = date(2030, 1, 31)


@dataclass
class Point:
    x: int
    y: int = 0


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class Tree:
    name: str
    children: list["Tree"] = field(default_factory=list)


@dataclass
class Team:
    members: list["Member"]


@dataclass
class Member:
    team: Team | None = None


class DataclassTests(Case):
    def test_itIsInlineWhereverItIsUsed(self):
        point = {
            "type": "object",
            "properties": {"x": {"type": "integer"}, "y": {"type": "integer", "default": 0}},
            "additionalProperties": False,
            "required": ["x"],
        }
        self.assertEqual(schemaOf(tuple[Point, Point])["items"], point)
        self.assertTravels(Point, {"x": 1, "y": 2}, Point(1, 2))

    def test_argumentsFollowTheConstructorAndResultsTheFields(self):
        @dataclass(kw_only=True)
        class Scaled:
            unit: ClassVar[str] = "m"
            factor: InitVar[int]
            tags: list[str] = field(default_factory=list)
            size: int = field(init=False)

            def __post_init__(self, factor):
                self.size = 2 * factor

        self.assertEqual(list(schemaOf(Scaled)["properties"]), ["factor", "tags"])
        self.assertEqual(dumped(Scaled, loaded(Scaled, {"factor": 2})), {"tags": [], "size": 4})

    def test_anUnknownFieldIsRefusedWithItsPath(self):
        self.assertRefuses(list[Point], [{"x": 1, "z": 1}], '"x[0].z" is unknown; expected one of')

    def test_aFieldWithNoJSONFormIsNamed(self):
        self.assertUnsupported(
            Box[list[Point]] | attrs.make_class("A", {"b": attrs.field(type=range)}),
            'field "b" of A',
        )

    def test_aConstructorMustTakeKeywords(self):
        @dataclass(init=False)
        class Loose:
            def __init__(self, *parts): ...

        self.assertUnsupported(Loose, '"parts" by keyword')

    def test_aResultOfAnotherClassIsAnError(self):
        self.assertBadResult(Point, {"x": 1, "y": 2}, "must be a Point, not a dict")
        self.assertBadResult(list[Point], [Point(1, "a")], '"[0].y" must be an integer')


class AttrsTests(Case):
    def test_validatorsRefuseInTheirOwnWords(self):
        @attrs.define
        class Order:
            count: int = attrs.field(validator=attrs.validators.gt(0))

        self.assertTravels(Order, {"count": 1}, Order(1))
        self.assertRefuses(Order, {"count": 0}, "'count' must be > 0")
        self.assertRefuses(Order | Point, {"count": 0}, "'count' must be > 0")

    def test_aConverterRunsOnceAndSaysWhatIsSent(self):
        def words(text: str) -> list[str]:
            return text.split()

        @attrs.define
        class Query:
            terms: list[str] = attrs.field(converter=words)
            size: int = attrs.field(default=1, converter=lambda size: size * 2)
            more: list[str] | None = attrs.field(
                default=None, converter=attrs.converters.optional(words)
            )

        self.assertEqual(schemaOf(Query)["properties"]["terms"], {"type": "string"})
        query = loaded(Query, {"terms": "a b", "size": "2", "more": "c"})
        self.assertEqual(dumped(Query, query), {"terms": ["a", "b"], "size": 4, "more": ["c"]})

    def test_aConverterCanMakeATypeThatHasNoJSONForm(self):
        @attrs.define
        class Span:
            steps: range = attrs.field(converter=range)

        self.assertEqual(loaded(Span, {"steps": 3}).steps, range(3))
        self.assertRefuses(Span, {"steps": "a"}, "is not valid")

    def test_aliasesAndPrivateAttributesGoByTheConstructorsNames(self):
        @attrs.frozen
        class Account:
            _owner: str
            number: int = attrs.field(alias="id")
            tags: list[str] = attrs.Factory(list)

        sent = {"owner": "a", "id": 1, "tags": []}
        self.assertTravels(Account, sent, Account("a", 1))
        self.assertNotIn("default", schemaOf(Account)["properties"]["tags"])

    def test_privateStateThatIsNotPassedInStaysPrivate(self):
        @attrs.define
        class Client:
            host: str
            _socket: range = attrs.field(init=False)

        self.assertEqual(dumped(Client, Client("a")), {"host": "a"})

    def test_anAttributeThatWasNeverSetIsABadResult(self):
        @attrs.define
        class Late:
            size: int = attrs.field(init=False)

        self.assertBadResult(Late, Late(), '"size" cannot be read')


class TypedDictTests(Case):
    def test_keysAreRequiredAsDeclared(self):
        class Base(TypedDict, total=False):
            a: Required[date]
            b: int

        class Derived(Base):
            c: "NotRequired[int]"
            d: int

        self.assertEqual(schemaOf(Derived)["required"], ["a", "d"])
        self.assertTravels(Derived, {"a": "2030-01-31", "d": 1}, {"a": DAY, "d": 1})
        self.assertBadResult(Derived, {"a": DAY}, '"d" is missing')
        self.assertBadResult(Derived, {"a": DAY, "d": 1, "e": 1}, '"e" is unknown')


class NamedTupleTests(Case):
    def test_itIsAnObject(self):
        class Stay(NamedTuple):
            start: date
            nights: int = 1

        Pair = namedtuple("Pair", "a b")
        self.assertTravels(Stay, {"start": "2030-01-31", "nights": 1}, Stay(DAY))
        self.assertTravels(Pair, {"a": 1, "b": "c"}, Pair(1, "c"))


class GenericTests(Case):
    def test_argumentsAreSubstituted(self):
        self.assertTravels(Box[Box[date]], {"item": {"item": "2030-01-31"}}, Box(Box(DAY)))
        self.assertTravels(Box, {"item": "a"}, Box("a"))

    def test_aVariableMeansWhatEachBaseWasGiven(self):
        @dataclass
        class Middle(Box[list[T]]):
            other: T

        @dataclass
        class Last(Middle[date], Generic[T]):
            own: T

        sent = {"item": ["2030-01-31"], "other": "2030-01-31", "own": 1}
        self.assertTravels(Last[int], sent, Last([DAY], DAY, 1))

    def test_aTypedDictInheritsItsArguments(self):
        class Page(TypedDict, Generic[T]):
            first: T

        class Days(Page[date], Generic[T]):
            cursor: T

        sent = {"first": "2030-01-31", "cursor": 1}
        self.assertTravels(Days[int], sent, {"first": DAY, "cursor": 1})

    def test_aQuotedVariableIsFoundWhereverItWasMade(self):
        def make():
            Item = TypeVar("Item")

            @dataclass
            class Chain(Generic[Item]):
                item: Item
                rest: "list[Chain[Item]]"

            return Chain

        chain = make()
        sent = {"item": "2030-01-31", "rest": [{"item": "2030-01-31", "rest": []}]}
        self.assertTravels(chain[date], sent, chain(DAY, [chain(DAY, [])]))

    def test_aTypeThatGrowsWithoutEndIsRefused(self):
        @dataclass
        class Nest(Generic[T]):
            inner: "Nest[list[T]] | None"

        self.assertUnsupported(Nest[int], "nested without end")


class RecursionTests(Case):
    def test_onlyTheInnerUseIsAReference(self):
        schema = definition(taking(Tree)[0])["inputSchema"]
        children = schema["properties"]["x"]["properties"]["children"]
        self.assertEqual(children["items"], {"$ref": "#/$defs/Tree"})
        self.assertEqual(definition(giving(Tree, None))["outputSchema"]["type"], "object")
        sent = {"name": "a", "children": [{"name": "b", "children": []}]}
        self.assertTravels(Tree, sent, Tree("a", [Tree("b")]))

    def test_typesMayHoldEachOther(self):
        sent = {"members": [{"team": {"members": []}}]}
        self.assertTravels(Team, sent, Team([Member(Team([]))]))

    def test_selfIsTheClass(self):
        @dataclass
        class Größe:
            rest: list[Self]

        self.assertTravels(Größe, {"rest": [{"rest": []}]}, Größe([Größe([])]))

    def test_typesOfOneNameAreKeptApart(self):
        first = Tree

        def other():
            @dataclass
            class Tree:
                next: "list[Tree]"

            return Tree

        second = other()
        sent = [{"name": "a", "children": []}, {"next": [{"next": []}]}]
        self.assertTravels(tuple[first, second], sent, (first("a"), second([second([])])))

    def test_equalPartsOfAnArgumentAreNotShared(self):
        leaf = {"name": "c", "children": [{"name": "d"}, {"name": "d"}]}
        a, b = loaded(Tree, {"name": "a", "children": [leaf]}).children[0].children
        self.assertIsNot(a, b)


class ConstructorTests(Case):
    """Fields are passed by position only where that cannot be told from passing them by name."""

    def test_aWrappedConstructorGetsKeywords(self):
        @dataclass
        class Point:
            x: int

        original = Point.__init__
        Point.__init__ = wraps(original)(lambda self, **keywords: original(self, **keywords))
        self.assertEqual(loaded(Point, {"x": 1}).x, 1)

    def test_aCustomNewGetsKeywords(self):
        @attrs.define
        class Point:
            x: int

            def __new__(cls, **keywords):
                return object.__new__(cls)

        self.assertEqual(loaded(Point, {"x": 1}).x, 1)

    def test_fieldsThatAreLeftOutGetFreshDefaults(self):
        @dataclass
        class Item:
            note: str | None
            tags: list[str] = field(default_factory=list)
            size: float = 2

        first, second = loaded(list[Item], [{}, {"size": 3}])
        self.assertEqual([first, second], [Item(None), Item(None, size=3.0)])
        self.assertIsNot(first.tags, second.tags)
        self.assertRefuses(Item, {"tag": []}, '"x.tag" is unknown')

    def test_fieldsMayBeNamedLikeAnythingInTheConverters(self):
        names = ["value", "given", "type", "kind", "name", "name0", "attribute1", "attribute0"]
        kind = make_dataclass("Awkward", [(name, int) for name in names])
        sent = {name: index for index, name in enumerate(names)}
        self.assertTravels(kind, sent, kind(**sent))
