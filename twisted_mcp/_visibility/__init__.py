"""Seeing what a server does: the request log, and OpenTelemetry.

`requestlog` watches each exchange, so it also sees requests that are refused before any middleware.
`telemetry` is middleware. Nothing here may change a request or a result, or record a result.
"""
