"""Redis links jemalloc, and reports on it too."""

import pytest

from jemalloc import allocator, classes, jeprof_drawing, jeprof_text, profiles, resident, variables
from programs import event, live, servers
from support import wait_for

pytestmark = pytest.mark.slow

FILL = ("-t", "set", "-n", 200_000, "-r", 1_000_000, "-d", 200, "-P", 32)


def fresh_sample(server):
    """Redis allocates for each client, and so serves what the command has asked for."""
    server.report()
    server.ask("ping")
    return server.report("--no-sample")


def test_allocator_figures_agree_with_info_memory():
    with servers.redis() as server:
        server.benchmark(*FILL)

        def agreement():
            """Redis takes its figures from jemalloc ten times a second, so they lag."""
            snapshot, info = fresh_sample(server), server.info("memory")
            pairs = [(allocator(snapshot)[name], info[f"allocator_{name}"])
                     for name in ("allocated", "active", "resident")]
            pairs.append((sum(resident(snapshot).values()), info["used_memory_rss"]))
            agrees = all(ours == pytest.approx(int(its), rel=0.01) for ours, its in pairs)
            return agrees and (snapshot, info)

        snapshot, info = wait_for(agreement)
    assert f"jemalloc-{variables(snapshot)['allocator_version']}".startswith(info["mem_allocator"])
    assert sum(one["allocated"] for one in classes(snapshot).values()) == (
        allocator(snapshot)["allocated"])
    # Redis counts the usable size of each block, and the ledger what was asked for.
    assert 0.85 < live(event(snapshot, "redis-server")) / int(info["used_memory"]) <= 1


def test_jeprof_draws_the_profile_of_a_filled_redis():
    with servers.redis(MALLOC_CONF="prof:true,prof_active:false,lg_prof_sample:16") as server:
        server.heapledger("profile", server.pid, "on", "--wait=0")
        server.benchmark(*FILL)
        server.heapledger("profile", server.pid, "flush", "--wait=0")
        snapshot = fresh_sample(server)
        profile, = profiles(snapshot)
        _, with_callees = jeprof_text(servers.find("redis-server"), profile)
        drawing = jeprof_drawing(servers.find("redis-server"), profile)
    assert with_callees["aeMain"] == pytest.approx(allocator(snapshot)["allocated"], rel=0.3)
    assert ">aeMain</text>" in drawing and ">dictAddRaw</text>" in drawing
