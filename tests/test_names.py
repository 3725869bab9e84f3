"""A name means one thing."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("analysis", "controllers", "harness", "instruments", "sequences")


def test_no_two_classes_share_a_name():
    sources = (path.read_text(encoding="utf-8") for name in PACKAGES for path in (ROOT / name).rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"^class ([A-Z]\w*)", source, re.M))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
