"""From annotations to JSON Schema and converters; docstrings; URI templates."""
