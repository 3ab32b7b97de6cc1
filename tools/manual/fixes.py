"""Copies each cause's fix from its page into the package, for the reports: tools/dev python -m manual.fixes"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path(__file__).parents[2]


def rows() -> Iterator[tuple[str, str, str]]:
    """Each cause's id, page and fix."""
    for page in sorted((_ROOT / "docs/causes").glob("*.md")):
        for names, fix in re.findall(r"(?m)^\| (`.*?`) \| \S.*? \| (\S.*?) \|$", page.read_text("utf-8")):
            words = re.sub(r"\[(.*?)\]\(\S+?\)", r"\1", fix) + "."
            yield from ((cause, f"docs/causes/{page.name}", words) for cause in re.findall(r"`(\w+)`", names))


def text() -> str:
    return json.dumps(dict(sorted((cause, fix) for cause, _, fix in rows())), indent=0) + "\n"


if __name__ == "__main__":
    (_ROOT / "tools/samesight/reports/page/fixes.json").write_text(text(), "utf-8")
