"""MCP Apps, in which a host shows a tool's result in an HTML page, called a view.

`View` only declares: it writes `_meta.ui` on a tool, and gives the tool its page as a companion
resource. `Apps` serves, and reads nothing but the definitions in the catalog, so it treats a tool
alike whether a `View`, a hand-written `meta=` or another server described it.
"""
