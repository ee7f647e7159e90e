"""Toolsets that are ready to serve."""
