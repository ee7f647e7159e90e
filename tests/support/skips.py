"""The line that ends a run in which tests were skipped: how many, what they cover, what to do."""

import re
from collections import Counter

NO_PEER = "{} is not installed; .ci/peers installs it"
NO_MYPY = "mypy is not installed; the extra `lint` has it"

_NODE = "the official conformance suite and other Node programs"
_PYTHON_SDK = "the official Python SDK"
# By a program's name, or its folder among the peers. Any other goes by that name.
_TITLES = {
    "node": _NODE,
    "js": _NODE,
    "mcp1": _PYTHON_SDK,
    "mcp2": _PYTHON_SDK,
    "openapi": "FastAPI and openapi-core",
    "buildbot": "Buildbot",
    "tools": "uv",
    "registry": "the registry's schema",
    "chromium-headless-shell": "Chromium",
    "redis-server": "Redis",
}
_MISSING_PEER = re.compile(NO_PEER.format(r"([\w.-]+)\S*"))


def summary(reasons):
    """`reasons` has the reason of each test that was skipped."""
    needs = [_subjectAndRemedy(reason) for reason in reasons]
    counts = Counter(subject for subject, _ in needs)
    remedies = {remedy for _, remedy in needs}
    ranked = sorted(counts, key=lambda subject: (-counts[subject], subject))
    subjects = ", ".join(f"{subject} ({counts[subject]})" for subject in ranked)
    return (
        f"Skipped {len(reasons)} of the tests, which check how the library works with {subjects}. "
        f"To run them: {'; '.join(sorted(remedies))}."
    )


def _subjectAndRemedy(reason):
    if missing := _MISSING_PEER.search(reason):
        return _TITLES.get(missing[1], missing[1]), ".ci/peers (as root on Debian, with micromamba)"
    if NO_MYPY in reason:
        return "mypy", ".venv/bin/pip install -e '.[lint]'"
    return "other Pythons or systems", "add -rs to see what else is needed"
