"""The revisions of MCP, as a table of what each one lacks."""

from typing import Any

import msgspec

LIBRARY_VERSION = "0.2.0"
# For another's name that comes with no version: MCP demands one, and ours would mislead.
NO_VERSION = "0.0.0"


class Revision(msgspec.Struct, frozen=True):
    """One revision. Code asks for a feature here, and never compares names."""

    name: str
    stateless: bool = False
    batches: bool = False
    # Whether an event stream may open with an empty event, and be closed early by the server.
    polling: bool = False
    # Whether a form may have multiple choice, `oneOf` titles, and defaults on every field.
    richForms: bool = False
    unknownContent: frozenset[str] = frozenset()
    unknownFields: frozenset[str] = frozenset()
    unknownCapabilities: frozenset[str] = frozenset()

    def knownOf(self, capabilities: dict[str, Any]) -> dict[str, Any]:
        """A client's capabilities as this revision can say them. Some servers refuse more."""
        known = {
            name: it for name, it in capabilities.items() if name not in self.unknownCapabilities
        }
        if not self.richForms:
            # Then neither had any members, and elicitation meant forms.
            known |= {name: {} for name in ("elicitation", "sampling") if name in known}
            modes = capabilities.get("elicitation")
            if isinstance(modes, dict) and modes.keys() == {"url"}:
                known.pop("elicitation", None)
        return known


STATELESS = Revision("2026-07-28", stateless=True, richForms=True)
_NOVEMBER_2025 = Revision("2025-11-25", polling=True, richForms=True)
_JUNE_2025 = Revision(
    "2025-06-18",
    unknownFields=frozenset({"icons"}),
    unknownCapabilities=frozenset({"url", "tools"}),
)
_MARCH_2025 = Revision(
    "2025-03-26",
    batches=True,
    unknownContent=frozenset({"resource_link"}),
    unknownFields=_JUNE_2025.unknownFields | {"title", "outputSchema", "structuredContent"},
    unknownCapabilities=_JUNE_2025.unknownCapabilities | {"elicitation"},
)
_NOVEMBER_2024 = msgspec.structs.replace(
    _MARCH_2025,
    name="2024-11-05",
    batches=False,
    unknownContent=_MARCH_2025.unknownContent | {"audio"},
)

NEWEST_HANDSHAKE = _NOVEMBER_2025
REVISIONS = {
    revision.name: revision
    for revision in (STATELESS, _NOVEMBER_2025, _JUNE_2025, _MARCH_2025, _NOVEMBER_2024)
}
