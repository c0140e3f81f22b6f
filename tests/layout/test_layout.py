"""The source and the documents are arranged as they say."""

import re

import pytest

from harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def test_each_folder_includes_only_those_above_it():
    order = re.findall(r"(?m)^\| `src/(\w+)` \|", (ROOT / "docs/architecture.md").read_text())
    assert sorted(order) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    backwards = [
        f"{file.relative_to(ROOT)} includes {used}"
        for position, folder in enumerate(order)
        for file in (ROOT / "src" / folder).glob("*.?pp")
        for used in re.findall(r'#include "(\w+)/', file.read_text())
        if used in order[position + 1 :]
    ]
    assert not backwards


def test_no_two_headers_define_one_type():
    # Such a pair links without a word, and then corrupts memory.
    homes = {}
    for header in ROOT.glob("src/*/*.hpp"):
        scope = ""
        for line in header.read_text().splitlines():
            if opened := re.match(r"namespace (\S+) \{", line):
                scope = opened[1]
            elif kind := re.match(r"(?:struct|class|enum class) (\w+)(?: final)? [:{]", line):
                assert homes.setdefault((scope, kind[1]), header) == header
    assert ("watchbill", "Plan") in homes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
