"""The reference pages keep up with the product."""

import re
from pathlib import Path

import click
import pytest

import harness
from harness.cli.main import COMMANDS, gridbench

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def text(page):
    return page.read_text(encoding="utf-8")


def options_of(command):
    if isinstance(command, click.Group):
        return [option for each in command.commands.values() for option in options_of(each)]
    return [parameter.opts[0] for parameter in command.params if isinstance(parameter, click.Option)]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_and_option_is_in_the_reference(name):
    reference = text(ROOT / "docs/reference/commands.md")
    words = [name, *options_of(gridbench.get_command(None, name))]
    assert [word for word in words if not re.search(rf"`{word}[` ]", reference)] == []


def test_each_public_name_loads_and_is_in_the_reference():
    reference = text(ROOT / "docs/reference/api.md")
    assert all(callable(getattr(harness, name)) for name in harness.__all__)
    assert [name for name in harness.__all__ if not re.search(rf"`{name}[`(]", reference)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(linked), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    links = [f"({page.relative_to(ROOT).as_posix()})" for page in PAGES[1:]]
    assert [link for link in links if link not in text(PAGES[0])] == []
