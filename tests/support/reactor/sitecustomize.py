"""With this folder on PYTHONPATH, TEST_REACTOR is the default reactor of every process.

PYTHONPATH=$PWD/tests/support/reactor TEST_REACTOR=poll pytest
"""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec


class DefaultReactor:
    """Stands in for `twisted.internet.default`, importing nothing until that is imported."""

    def find_spec(self, name, path, target=None):
        return ModuleSpec(name, self) if name == "twisted.internet.default" else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        chosen = import_module(f"twisted.internet.{os.environ['TEST_REACTOR']}reactor")
        # pytest-twisted looks for the class by the name of its module.
        if chosen.__name__.endswith("asyncioreactor"):
            chosen.AsyncioReactor = chosen.AsyncioSelectorReactor
        module.install = chosen.install


if os.environ.get("TEST_REACTOR"):
    sys.meta_path.insert(0, DefaultReactor())
