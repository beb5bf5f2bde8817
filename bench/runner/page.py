"""Keeps the tables of a Markdown page current. Each is between `<!-- TITLE -->` and `<!-- -->`."""

from __future__ import annotations

import re
from pathlib import Path

BLOCK = re.compile(r"^(<!-- (?P<title>[^\n]+?) -->\n).*?^(<!-- -->)$", re.MULTILINE | re.DOTALL)


def refresh(path: Path, sections: dict[str, str]) -> None:
    """Blocks whose titles are not among `sections` stay as they are."""

    def refreshed(block: re.Match[str]) -> str:
        body = sections.get(block["title"])
        return block[0] if body is None else f"{block[1]}\n{body}\n{block[3]}"

    path.write_text(BLOCK.sub(refreshed, path.read_text(encoding="utf-8")), encoding="utf-8")
