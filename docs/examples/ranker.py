"""Ranks tools by meaning, for `Server(tools, search=True, ranker=rank)`.

It needs `pip install sentence-transformers`, and downloads a model of 90 MB at its first search.
"""

from functools import cache, lru_cache

from twisted.internet.threads import deferToThread


@cache
def model():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


@lru_cache(maxsize=20_000)
def vectorOf(text):
    return model().encode(text, normalize_embeddings=True)


def byMeaning(query, tools):
    wanted = model().encode(query, normalize_embeddings=True)

    def likeness(tool):
        return wanted @ vectorOf(f"{tool['name']}: {tool.get('description', '')}")

    return [tool["name"] for tool in sorted(tools, key=likeness, reverse=True)]


def rank(query, tools):
    # A ranker is called on the reactor, which this much work would hold up.
    return deferToThread(byMeaning, query, tools)
