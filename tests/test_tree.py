"""The tree is as docs/design.md draws it, and the docs point at things that exist."""

import graphlib
import json
import re
from pathlib import Path

import pytest

from support import BUILD, LIBRARY, SOURCE, run

DESIGN = (SOURCE / "docs/design.md").read_text()


def module_of(path):
    """A module is a C file with its header: src/count/meter.c is in count/meter."""
    return str(Path(path).with_suffix(""))


def dependencies_by_include():
    edges = {}
    for path in (SOURCE / "src").rglob("*.[ch]"):
        headers = set(re.findall(r'#include "(.*)"', path.read_text())) - {"heapledger.h"}
        assert all((SOURCE / "src" / header).exists() for header in headers), path
        edges.setdefault(module_of(path.relative_to(SOURCE / "src")), set()).update(
            map(module_of, headers))
    return edges


def dependencies_by_symbol(program):
    """Among the objects of the shared code and of one program: "preload" or "cli"."""
    defined, needed = {}, {}
    for unit in json.loads((BUILD / "compile_commands.json").read_text()):
        source = (BUILD / unit["file"]).resolve()
        if not unit["output"].startswith("src/") or not source.is_relative_to(SOURCE / "src"):
            continue
        module = module_of(source.relative_to(SOURCE / "src"))
        if module.split("/")[0] in {"preload", "cli"} - {program}:
            continue
        for line in run("nm", "-gP", BUILD / unit["output"]).stdout.splitlines():
            name, kind = line.split()[:2]
            if kind in "Uw":
                needed.setdefault(module, set()).add(name)
            else:
                defined[name] = module
    assert any(module.startswith(program) for module in needed)
    return {module: {defined[name] for name in names if name in defined}
            for module, names in needed.items()}


@pytest.fixture(scope="module")
def dependencies():
    edges = dependencies_by_include()
    for program in "preload", "cli":
        for module, used in dependencies_by_symbol(program).items():
            edges[module] |= used
    return {module: used - {module} for module, used in edges.items()}


def test_no_module_depends_on_itself_through_others(dependencies):
    assert "count/meter" in dependencies["count/count"]
    graphlib.TopologicalSorter(dependencies).prepare()


def test_each_layer_uses_only_those_above_it(dependencies):
    layers = re.findall(r"^\| `src/([\w/]+)` \|", DESIGN, re.MULTILINE)

    def depth(module):
        [found] = [at for at, layer in enumerate(layers) if module.startswith(layer + "/")]
        return found

    for module, used in dependencies.items():
        for other in used:
            assert depth(other) <= depth(module), (module, other)
            assert not (module.startswith("cli/") and other.startswith("preload/")), module


def test_no_folder_of_the_command_depends_on_itself_through_others(dependencies):
    folders = {}
    for module, used in dependencies.items():
        folder = Path(module).parent
        folders.setdefault(folder, set()).update({Path(one).parent for one in used} - {folder})
    assert Path("cli/os") in folders[Path("cli/target")]
    graphlib.TopologicalSorter(folders).prepare()


def test_the_library_needs_libc_alone():
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_the_rules_are_where_the_design_page_says():
    section = DESIGN.split("## Where the rules are")[1].split("##")[0]
    code = "".join(path.read_text() for folder in ("count", "recorder")
                   for path in (SOURCE / "src" / folder).iterdir())
    names = re.findall(r"`(\w+)`", section)
    assert len(names) > 7 and [name for name in names if f"{name}(" not in code] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = list((SOURCE / "docs").glob("*.md"))
    for page in [SOURCE / "README.md", *pages]:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists() and (not anchor or anchor in anchors_of(path)), (page, target)
    readme = (SOURCE / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
