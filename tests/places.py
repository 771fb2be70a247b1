"""The folders that tests read."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests/fixtures"
SHARED = ROOT.parent / "shared"
"""It is no part of the project. A test that needs it skips where it is absent."""
