"""Seeing what a server does: the request log, the audit log, and OpenTelemetry.

`requestlog` watches each exchange and each refusal, so it also sees what never reaches middleware.
`audit` is an observer of its events. `telemetry` is middleware. Nothing here may change a request
or a result, or record a result.
"""
