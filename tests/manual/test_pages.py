"""The manual's links resolve, and its description of config.toml is complete."""

import re
import typing
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import msgspec
from support.manual import DOCS, blocks_of, parse
from support.server import REPOSITORY

from trainshed.config import Config, load_config

PAGES = sorted([*REPOSITORY.glob("*.md"), REPOSITORY / "examples/README.md", *DOCS.rglob("*.md")])


@cache
def anchors_of(page):
    """Returns the anchors that GitHub gives a page's headings."""
    tokens = parse(page)
    anchors = []
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchors.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return anchors


def links_of(page):
    """Yields the file and the anchor of each relative link and image."""
    for token in parse(page):
        for child in token.children or []:
            if address := child.attrs.get("href") or child.attrs.get("src"):
                url = urlsplit(address)
                if not url.scheme:
                    target = page.parent / unquote(url.path) if url.path else page
                    yield target.resolve(), url.fragment


def test_every_relative_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(REPOSITORY)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_index_leads_to_every_page_for_users():
    index = DOCS / "index.md"
    pages = {page for page in DOCS.rglob("*.md") if page.parent.name != "internals"}
    assert pages - {target for target, _ in links_of(index)} == {index}


def test_every_page_that_code_names_exists():
    files = [REPOSITORY / "Makefile"]
    for folder in ("src", "tests", "benchmarks", "examples"):
        files += (REPOSITORY / folder).rglob("*.py")
    named = {name for file in files for name in re.findall(rb"docs/[\w/-]+\.md", file.read_bytes())}
    assert named
    assert [name for name in named if not (REPOSITORY / name.decode()).exists()] == []


def test_the_configuration_page_has_exactly_the_keys_of_the_config():
    keys = {}
    for table in msgspec.structs.fields(Config):
        # A table such as [runtimes."GLOB"] is a dict, whose values have the keys.
        *_, section = typing.get_args(table.type) or [table.type]
        keys[table.encode_name] = {key.encode_name for key in msgspec.structs.fields(section)}

    documented = {}
    for section in (DOCS / "reference/configuration.md").read_text().split("\n## ")[1:]:
        heading, _, body = section.partition("\n")
        first_cells = " ".join(re.findall(r"^\|([^|]*)\|", body, re.M))
        documented[heading.strip("`")] = set(re.findall(r"`(\w+)`", first_cells))
    assert documented == keys


def test_every_sample_of_the_config_is_valid(tmp_path):
    samples = [block for page in PAGES for block in blocks_of(page) if block.language == "toml"]
    assert samples
    for sample in samples:
        (tmp_path / "config.toml").write_text(sample.text)
        assert load_config(tmp_path / "config.toml") != Config(), sample.place
