"""Modules that come and go, and other allocators and interposers in the same process."""

import re
import shutil

import pytest

from hosts import BY_EVENT, HOSTS, event, figures, variable
from support import JEMALLOC, LIBRARY, preloaded, row, run, total

PLUGIN = HOSTS / "plugin.so"


@pytest.mark.parametrize("scene", ["deep_binding", "lazy_deep_binding"])
def test_blocks_cross_to_and_from_a_deeply_bound_plugin(stage, scene):
    # jemalloc alone aborts here.
    outcome = stage.play("modules", scene, PLUGIN, plain_preload="").check()
    assert figures(event(outcome.last, "plugin.so")) == (100, 10000, 0)


@pytest.mark.parametrize("allocator", ["libc.so.6", HOSTS / "jemalloc_in_one_segment.so"],
                         ids=["glibc", "jemalloc"])
def test_blocks_cross_although_code_may_not_be_made_writable(over_glibc, allocator):
    over_glibc.play("modules", "free_by_handle", allocator, plain_preload=allocator,
                    preload=f"{LIBRARY} {allocator}",
                    wrapper=[HOSTS / "sandbox", "start_without_new_code"]).check()


def test_cxx_plugin_of_a_c_program_gets_its_exceptions(stage):
    outcome = stage.play("modules", "cxx_runtime_comes_late", HOSTS / "cxx_plugin.so",
                         plain_preload="").check()
    assert event(outcome.last, "cxx_plugin.so")["current_count_used"] == 0


def test_dlmopen_plugin_keeps_its_keys_and_its_own_heap(over_glibc):
    # jemalloc's own key collides with the plugin's.
    outcome = over_glibc.play("modules", "second_namespace", PLUGIN).check()
    assert "memory/plugin.so" not in [one["event_name"] for one in outcome.last["tables"][BY_EVENT]]


def test_module_at_a_closed_ones_address_has_its_own_event(stage, tmp_path):
    paths = [shutil.copy(PLUGIN, tmp_path / f"{letter}.so") for letter in "abcdef"]
    outcome = stage.play("modules", "same_address", *paths).check()
    for path in paths:
        assert figures(event(outcome.last, path.name)) == (3, 111, 111)


def test_closing_is_noticed_for_a_module_opened_under_a_named_event(stage, tmp_path):
    paths = [shutil.copy(PLUGIN, tmp_path / f"{letter}.so") for letter in "abcdef"]
    outcome = stage.play("modules", "same_address_under_named_event", *paths).check()
    for path in paths:
        assert figures(event(outcome.last, path.name)) == (3, 111, 111)


def test_dlerror_keeps_the_programs_message(stage):
    stage.play("modules", "pending_dlerror").check()


def test_summary_says_that_an_allocator_is_built_in(stage):
    outcome = stage.play("own_malloc", "through_libc")
    outcome.check_warning("own_malloc has an allocator built in", "system's malloc")
    assert total(outcome.last)["count_alloc"] == 0


def test_built_in_jemalloc_is_named_and_still_gives_its_figures(stage):
    outcome = stage.play("jemalloc_built_in", "every_alignment")
    outcome.check_warning("jemalloc_built_in has an allocator built in")
    assert total(outcome.last)["count_alloc"] == 0
    assert row(outcome.last, "malloc_stats_summary")["allocated"] > 0


@pytest.mark.parametrize("host, scene", [
    ("contract", "every_alignment"), ("contract", "sized_frees"), ("operators", "every_form"),
    ("allocx", "mixed_calls")])
def test_summary_says_that_jemalloc_was_preloaded_first(over_jemalloc, host, scene):
    outcome = over_jemalloc.play(host, scene, preload=f"{JEMALLOC} {LIBRARY}")
    outcome.check_warning(f"{JEMALLOC} is loaded before", "first in LD_PRELOAD")
    assert total(outcome.last)["count_alloc"] == 0


def test_summary_says_that_libc_was_preloaded_first(over_glibc):
    outcome = over_glibc.play("contract", "sized_frees", preload=f"libc.so.6 {LIBRARY}")
    outcome.check_warning("libc.so.6 is loaded before")


WORK = [("contract", "every_alignment"), ("contract", "sizes_round_pages"),
        ("contract", "usable_size"), ("operators", "every_form")]


@pytest.mark.parametrize("host, scene", WORK)
@pytest.mark.parametrize("name", ["interposer.so", "alias_interposer.so", "version_interposer.so"])
def test_interposer_after_us_sees_the_calls_and_so_do_we(over_glibc, name, host, scene):
    outcome = over_glibc.play(host, scene, plain_preload=HOSTS / name,
                              preload=f"{LIBRARY} {HOSTS / name}").check()
    assert outcome.stderr == "the interposer saw calls\n"
    assert variable(outcome.last, "allocator") == name


@pytest.mark.parametrize("host, scene", [*WORK, ("allocx", "sized_free_of_malloc")])
def test_interposer_between_us_and_jemalloc_does_no_harm(over_jemalloc, host, scene):
    others = f"{HOSTS / 'interposer.so'} {JEMALLOC}"
    over_jemalloc.play(host, scene, plain_preload=others, preload=f"{LIBRARY} {others}",
                       complains=True).check()


@pytest.mark.parametrize("host, scene", WORK)
@pytest.mark.parametrize("name", ["interposer.so", "alias_interposer.so"])
def test_interposer_before_us_is_named_and_passes_calls_on(over_glibc, name, host, scene):
    outcome = over_glibc.play(host, scene, plain_preload=HOSTS / name,
                              preload=f"{HOSTS / name} {LIBRARY}")
    outcome.check_warning(f"{name} is loaded before")
    assert total(outcome.last)["count_free"] == outcome.tally[0]


@pytest.mark.parametrize("host, scene", WORK)
def test_interposer_of_a_few_functions_after_us_does_no_harm(over_glibc, host, scene):
    other = HOSTS / "partial_interposer.so"
    over_glibc.play(host, scene, plain_preload=other, preload=f"{LIBRARY} {other}").check()


@pytest.mark.parametrize("host, scene", WORK)
def test_interposer_before_us_may_free_straight_to_libc(over_glibc, host, scene):
    other = HOSTS / "version_interposer.so"
    outcome = over_glibc.play(host, scene, plain_preload=other, preload=f"{other} {LIBRARY}")
    outcome.check_warning("version_interposer.so is loaded before")


def test_library_that_replaces_only_array_new_keeps_it(over_glibc):
    other = HOSTS / "own_array_new.so"
    outcome = over_glibc.play("operators", "every_form", plain_preload=other,
                              preload=f"{LIBRARY} {other}")
    assert outcome.stderr == "new[] was called\n"
    assert total(outcome.last)["count_free"] == outcome.tally[0]


@pytest.mark.parametrize("host, scene", WORK)
@pytest.mark.parametrize("name", ["libmemusage.so", "libc_malloc_debug.so.0"])
def test_glibcs_own_tools_work_after_us(over_glibc, monkeypatch, name, host, scene):
    monkeypatch.setenv("MALLOC_CHECK_", "3")
    # memusage has a header of its own, which malloc_usable_size does not know of.
    outcome = over_glibc.play(host, scene, preload=f"{LIBRARY} {name}", complains=True,
                              in_light_mode=(name, scene) != ("libmemusage.so", "usable_size"))
    outcome.check()
    assert variable(outcome.last, "allocator") == name


@pytest.mark.parametrize("name", ["libmemusage.so", "libc_malloc_debug.so.0"])
def test_glibcs_own_tools_are_named_before_us(over_glibc, monkeypatch, name):
    monkeypatch.setenv("MALLOC_CHECK_", "3")
    outcome = over_glibc.play("contract", "sizes_round_pages", preload=f"{name} {LIBRARY}",
                              complains=True)
    outcome.check_warning(f"{name} is loaded before")


def test_second_copy_of_the_library_does_no_harm(stage, tmp_path):
    copy = shutil.copy(LIBRARY, tmp_path / "copy.so")
    allocator = JEMALLOC if stage.jemalloc else ""
    outcome = stage.play("contract", "every_alignment", preload=f"{LIBRARY} {copy} {allocator}")
    assert (*outcome.tally, 0) in [figures(one) for snapshot in outcome.dumps
                                   for one in snapshot["tables"][BY_EVENT]]


def test_program_may_read_every_librarys_data(stage):
    stage.play("modules", "read_data_segments").check()


def test_plugin_of_a_relative_path_is_found_after_chdir(over_glibc, tmp_path):
    shutil.copy(HOSTS / "plugin.so", tmp_path / "near.so")
    outcome = over_glibc.play("modules", "allocate_after_chdir", "./near.so").check()
    paths = [one["module"] for one in outcome.last["tables"]["memory_modules"]]
    assert str(tmp_path / "near.so") in paths


# These are the C standard's, POSIX's and the allocators' own.
RESERVED = """aligned_alloc calloc dlclose exit free free_aligned_sized free_sized malloc mmap
    mmap64 munmap posix_memalign pthread_create pthread_setname_np realloc seteuid setreuid setuid
    shmat sigaction signal thrd_create malloc_usable_size memalign mremap reallocarray sbrk
    mallocx rallocx xallocx sallocx dallocx sdallocx nallocx""".split()


def test_library_may_use_any_unreserved_name_for_a_variable(tmp_path):
    exports = re.findall(r" [TDBRW] ([a-z]\w*)", run("nm", "-D", LIBRARY).stdout)
    names = [name for name in exports if name not in RESERVED and "heapledger" not in name]
    assert "daemon" in names
    (tmp_path / "own.c").write_text(
        "".join(f"int {name} = 1;\n" for name in names)
        + f"int sum(void) {{ return {' + '.join(f'++{name}' for name in names)}; }}")
    (tmp_path / "main.c").write_text("int sum(void); int main(void) { return sum(); }")
    run("cc", "-w", "-shared", "-fPIC", "own.c", "-o", "libown.so", cwd=tmp_path)
    run("cc", "main.c", tmp_path / "libown.so", "-o", "main", cwd=tmp_path)
    done = run(tmp_path / "main", env=preloaded(), status=2 * len(names))
    assert "heapledger: main" in done.stderr
