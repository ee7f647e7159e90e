"""Lists and dicts as the variables of a template."""

from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from twisted_mcp import Toolset
from twisted_mcp._schema.templates import Template

from ..server.case import INVALID_PARAMS
from ..support.properties import reproducible
from .test_resources import Item, ResourceCase

KEYS = {"semi": ";", "dot": ".", "comma": ","}
TEXT = st.text(st.characters(codec="utf-8"))


def taking(kind):
    def show(x: kind = None, limit: int = 0) -> str:
        return repr((x, limit) if limit else x)

    return show


class Composites(ResourceCase):
    def test_every_expansion_gives_its_value(self):
        for index, (form, kind, text, expected) in enumerate(
            [
                ("{x}", list[str], "red,a%2Cb", ["red", "a,b"]),
                ("{x}", list[int], "1", [1]),
                ("{x*}", tuple[int, str], "1,b", (1, "b")),
                ("{+x}", list[str], "a/b,c", ["a/b", "c"]),
                ("{+x*}", set[int], "1,1", {1}),
                ("{?x}", list[str] | None, "?x=red,green", ["red", "green"]),
                ("{?x}", list[str], "?x=", []),
                ("{?x*}", list[str], "?x=a,b&x=c", ["a,b", "c"]),
                ("{?x*}", str | list[str], "?x=a", ["a"]),
                ("{x}", dict[str, str], "semi,%3B,dot,.,comma,%2C", KEYS),
                ("{x*}", dict[str, str], "semi=%3B,dot=.,comma=%2C", KEYS),
                ("{+x}", dict[str, str], "semi,;,dot,.,comma,%2C", KEYS),
                ("{+x*}", dict[str, str], "a=b=c/d", {"a": "b=c/d"}),
                ("{?x}", Item, "?x=sku,a,count,2", Item("a", 2)),
                ("{?x*}", dict[str, str], "?semi=%3B&dot=.&comma=%2C", KEYS),
                ("{?x*,limit}", dict[str, int], "?x=1&limit=2&a%20b=3", ({"x": 1, "a b": 3}, 2)),
                ("{?x*}", dict[str, str], "", None),
                ("{x}", list[list[int]], quote("[[1],[2,3]]"), [[1], [2, 3]]),
                ("{x}", int | list[int], "1", 1),
                ("{x}", int | list[int], "1,2", [1, 2]),
                ("{x}", str | list[str], "a,b", "a,b"),
            ]
        ):
            self.tools.resource(f"s://{index}/{form}")(taking(kind))
            self.assertEqual(self.contents(f"s://{index}/{text}")[0]["text"], repr(expected), form)

    def test_what_is_no_expansion_is_refused(self):
        self.tools.resource("d://{x}")(taking(dict[str, str]))
        self.tools.resource("q://{?x*}")(taking(dict[str, str]))
        for text in ("a,1,b", "a,1,a,2"):
            self.assertIn('"x" must be an object', self.refusal(f"d://{text}")["message"])
        for uri in ("q://?a=1&a=2", "q://?%ff=1", "d://a,%ff"):
            self.assertNotFound(uri)

    def test_no_part_may_lead_out_of_a_folder(self):
        self.tools.resource("l://{x}")(taking(list[str]))
        self.tools.resource("d://{x}")(taking(dict[str, str]))
        for uri in ("l://a,..", "l://a,%2Fetc", "l://%5B%22..%22%5D", "d://..,a", "d://a,.."):
            error = self.refusal(uri)
            self.assertEqual(error["code"], INVALID_PARAMS)
            self.assertIn("must not hold", error["message"])

    def test_what_is_ambiguous_is_refused_with_the_remedy(self):
        def two(x: dict[str, str] | None = None, y: dict[str, str] | None = None): ...

        for uri, function, remedy in [
            ("s://{x*}", taking(str), r"write \{\+x\}"),
            ("s://{x*}", lambda x: 1, "annotated"),
            ("s://{?x*}", taking(list[str] | dict[str, str]), "either a list or a dict"),
            ("s://{?x*,y*}", two, "only one dict"),
            ("s://{limit},{x}", taking(list[str]), "put other text"),
            ("s://{x*}={y}", two, "put other text"),
        ]:
            with self.assertRaisesRegex(ValueError, remedy):
                Toolset().resource(uri)(function)


@reproducible()
@given(
    st.lists(TEXT, min_size=2), st.dictionaries(TEXT.filter(lambda it: it != "q"), TEXT, min_size=1)
)
def test_an_exploded_expansion_matches_back_to_its_values(items, members):
    parts = [quote(each, "") for each in items]
    pairs = [f"{quote(key, '')}={quote(value, '')}" for key, value in members.items()]
    query = "&".join([f"q={each}" for each in parts] + pairs)
    kinds = {"a": {list}, "b": {dict}, "q": {list}, "r": {dict}}
    found = Template("s://{a*}/{b*}{?q*,r*}", kinds).match(
        f"s://{','.join(parts)}/{','.join(pairs)}?{query}"
    )
    assert found == {"a": items, "b": members, "q": items, "r": members}
