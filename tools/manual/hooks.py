"""MkDocs' hooks. The pages are written to be read in a checkout, where they also link to files outside docs/."""

import logging
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_log = logging.getLogger("mkdocs.hooks")
_FROM_THE_ROOT = {"index.md": "README.md", "changes.md": "CHANGELOG.md"}
_LINK = re.compile(r"\[([^\[\]]*)\]\((?!\w+:|#)([^)#\s]+)(#[^)]*)?\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, source in _FROM_THE_ROOT.items():
        files.append(File.generated(config, name, abs_src_path=str(Path(config.docs_dir).with_name(source))))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    docs = Path(config.docs_dir)
    source, folder = Path(page.file.abs_src_path or ""), (docs / page.file.src_uri).parent
    moved = {docs.with_name(source): docs / name for name, source in _FROM_THE_ROOT.items()}

    def on_the_site(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(source.parent / link[2]))
        target = moved.get(target, target)
        if target.is_relative_to(docs):
            return f"[{link[1]}]({Path(os.path.relpath(target, folder)).as_posix()}{link[3] or ''})"
        if not target.exists():
            _log.warning("%s links to %s, which is not there.", source.name, link[2])
        return link[1]

    return _LINK.sub(on_the_site, markdown)
