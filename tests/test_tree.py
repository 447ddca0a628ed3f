"""The tree is as docs/design.md draws it, and the docs point at things that exist."""

import re

from support import LIBRARY, SOURCE, run

DESIGN = (SOURCE / "docs/design.md").read_text()


def test_each_layer_includes_only_those_above_it():
    layers = re.findall(r"^\| `((?:src|tools)/\w+)` \|", DESIGN, re.MULTILINE)
    in_source = [f"src/{path.name}" for path in (SOURCE / "src").iterdir() if path.is_dir()]
    assert sorted(layers) == sorted([*in_source, "src/cli"])
    for depth, layer in enumerate(layers):
        allowed = set(layers[:min(depth, len(layers) - 2)] + [layer])
        for path in (SOURCE / layer).rglob("*.[ch]"):
            for header in re.findall(r'#include "(.*)"', path.read_text()):
                assert "../" not in header or layer == "src/cli", (path, header)
                if (SOURCE / "src" / header).exists():
                    assert f"src/{header.split('/')[0]}" in allowed, (path, header)


def test_the_library_needs_libc_alone():
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_the_rules_are_where_the_design_page_says():
    section = DESIGN.split("## Where the rules are")[1].split("##")[0]
    code = "".join(path.read_text() for path in (SOURCE / "src/ledger").iterdir())
    names = re.findall(r"`(\w+)`", section)
    assert len(names) > 7 and [name for name in names if f"{name}(" not in code] == []


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = list((SOURCE / "docs").glob("*.md"))
    for page in [SOURCE / "README.md", *pages]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
    readme = (SOURCE / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
