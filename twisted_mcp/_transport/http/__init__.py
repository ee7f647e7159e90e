"""Streamable HTTP. Only `resource` and `site` know twisted.web."""
