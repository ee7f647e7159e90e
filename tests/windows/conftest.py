"""`.ci/windows` runs these tests under Wine. Only those of pure rules run on other systems."""

import sys


def pytest_ignore_collect(collection_path):
    isTest = collection_path.name.startswith("test_")
    return (isTest and collection_path.name != "test_rules.py" and sys.platform != "win32") or None
