"""Settings for Hypothesis, with which neither luck nor a busy machine decides a test."""

from hypothesis import HealthCheck, settings


def reproducible(examples=100):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
