"""Where the outside data and cases lie. A test that needs them skips if they are absent."""

from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
