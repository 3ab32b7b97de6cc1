"""Every command of the README and the guides parses, and the quick ones run on a toy."""

import re

import pytest
import tomllib

from manual.fixtures import projects
from manual.pages import GUIDES, ROOT, blocks, commands, follow
from samesight.cli.arguments import parse

README = ROOT / "README.md"
PAGES = [README, *sorted(GUIDES.glob("*.md")), *sorted((ROOT / "docs/causes").glob("*.md"))]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_code_parse(page):
    for program, *words in commands(page):
        if program in ("samesight", "tools/run"):
            assert parse(words)["command"] == words[0]
        elif program == "pip":
            assert set(re.findall(r"(?<=[\[,])[\w-]+", words[1])) <= EXTRAS.keys()
        else:
            assert program in ("edgetpu_compiler", "pytest", "python", "tools/test", "yolo")
    for block in blocks(page):
        if block.language == "python":
            compile(block.text, page.name, "exec")


def test_the_readme_names_every_guide():
    assert set(re.findall(r"docs/guides/(\S+?\.md)", README.read_text())) == {
        x.name for x in GUIDES.iterdir()
    }


@pytest.mark.usefixtures("own_folder")
@pytest.mark.parametrize(
    ("page", "count"),
    [(README, 2), (GUIDES / "your-app.md", 1), (GUIDES / "extend.md", 3)],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_quick_ones_do_what_they_show(page, count, tmp_path):
    projects.with_toy_yolo(tmp_path)
    projects.with_app(tmp_path)
    projects.with_results_of_a_phone()
    assert follow(page, tmp_path) == count
