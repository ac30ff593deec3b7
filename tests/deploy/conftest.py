"""Tests of what users install. They share the end-to-end tests' helpers, and run on one build."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
pytest.register_assert_rewrite("container_host", "harness", "manual")
