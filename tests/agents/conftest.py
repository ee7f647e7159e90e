"""These tests are slow, so pytest collects them only when their file is named, as in .ci/hosts."""

collect_ignore_glob = ["test_*.py"]
