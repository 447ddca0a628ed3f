/* The reader of cgroup files, on copies of what kernels write, laid out as various hosts have it.
 */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory_cgroup.h"
#include "base/os.h"
#include "common/testing.h"

#define EVENTS(kills) "low 0\nhigh 0\nmax 41\noom 9\noom_kill " #kills "\noom_group_kill 0\n"
#define STAT(limit)                                            \
	"cache 0\nrss 4096\nhierarchical_memory_limit " #limit \
	"\nhierarchical_memsw_limit 9223372036854771712\n"
#define OOM_CONTROL(kills) "oom_kill_disable 0\nunder_oom 0\noom_kill " #kills "\n"
#define ROOT_MOUNT "25 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define V2_MOUNT "35 25 0:30 / v2 rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"

static char directory[64];

static int enter(void **state)
{
	snprintf(directory, sizeof(directory), "/tmp/heapledger_test.XXXXXX");
	return !mkdtemp(directory) || chdir(directory);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

static int leave(void **state)
{
	return chdir("/") || nftw(directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
	char parent[256];

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		mkdir(parent, 0700);
	}
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static void assert_found(const char *path, int64_t limit_bytes, int64_t kills)
{
	struct memory_cgroup cgroup;
	struct oom_count count;

	assert_true(memory_cgroup_find("proc/self", "proc/self", &cgroup));
	assert_string_equal(cgroup.directory, path);
	assert_int_equal(cgroup.limit_bytes, limit_bytes);
	assert_true(memory_cgroup_count_kills(cgroup.directory, &count));
	assert_int_equal(count.kills, kills);
}

static void v2_service_has_its_tightest_ancestors_limit(void **state)
{
	struct oom_count count;

	put("proc/self/cgroup", "0::/a.slice/b.slice/web.service\n");
	put("proc/self/mountinfo", ROOT_MOUNT V2_MOUNT);
	put("v2/a.slice/memory.max", "8589934592\n");
	put("v2/a.slice/b.slice/memory.max", "2147483648\n");
	put("v2/a.slice/b.slice/memory.events", EVENTS(7));
	put("v2/a.slice/b.slice/web.service/memory.max", "max\n");
	put("v2/a.slice/b.slice/web.service/memory.events", EVENTS(3));
	assert_found("v2/a.slice/b.slice/web.service", 2147483648, 3);
	assert_true(memory_cgroup_count_parent_kills("v2/a.slice/b.slice/gone.service", &count));
	assert_int_equal(count.kills, 7);
}

static void v2_container_sees_its_cgroup_as_the_root(void **state)
{
	put("proc/self/cgroup", "0::/\n");
	put("proc/self/mountinfo", ROOT_MOUNT V2_MOUNT);
	put("memory.max", "1\n");
	put("v2/memory.max", "536870912\n");
	put("v2/memory.events", EVENTS(0));
	assert_found("v2", 536870912, 0);
}

static void v2_cgroup_without_the_controller_is_charged_to_its_parent(void **state)
{
	put("proc/self/cgroup", "0::/web/worker\n");
	put("proc/self/mountinfo", V2_MOUNT);
	put("v2/web/worker/cgroup.procs", "");
	put("v2/web/memory.max", "max\n");
	put("v2/web/memory.events", EVENTS(1));
	assert_found("v2/web", CGROUP_UNKNOWN, 1);
}

static void v1_is_used_where_both_are_mounted(void **state)
{
	struct oom_count count;

	put("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/jobs/a:b\n0::/other\n");
	put("proc/self/mountinfo",
	    V2_MOUNT "37 36 0:33 / cpu rw,relatime - cgroup cgroup rw,cpu,cpuacct\n"
		     "40 36 0:36 / v1 rw,relatime - cgroup cgroup rw,memory\n");
	put("cpu/jobs/a:b/tasks", "");
	put("v1/jobs/memory.oom_control", OOM_CONTROL(0));
	put("v1/jobs/a:b/memory.stat", STAT(9223372036854771712));
	put("v1/jobs/a:b/memory.oom_control", OOM_CONTROL(2));
	assert_found("v1/jobs/a:b", CGROUP_UNKNOWN, 2);
	assert_false(memory_cgroup_count_parent_kills("v1/jobs/a:b", &count));
}

static void v1_container_has_its_cgroup_mounted_after_a_long_line(void **state)
{
	static char mounts[16384];

	snprintf(mounts, sizeof(mounts),
		 "1 0 0:50 / / rw - overlay overlay rw,lowerdir=%09000d\n"
		 "8 7 0:36 /docker/ab other ro - cgroup cgroup rw,memory\n"
		 "9 7 0:36 /docker/abc my\\040cgroup ro master:17 - cgroup cgroup rw,memory\n",
		 0);
	put("proc/self/cgroup", "4:memory:/docker/abc\n");
	put("proc/self/mountinfo", mounts);
	put("otherc/tasks", "");
	put("my cgroup/memory.stat", STAT(268435456));
	put("my cgroup/memory.oom_control", OOM_CONTROL(0));
	assert_found("my cgroup", 268435456, 0);
}

static void cgroup_that_is_out_of_sight_is_not_guessed(void **state)
{
	static const char *const lines[] = { "0::/../v2\n", "0::/missing\n", "4:memory:/\n", "" };
	struct memory_cgroup cgroup;

	put("proc/self/mountinfo", V2_MOUNT);
	put("v2/memory.events", EVENTS(0));
	for (size_t i = 0; i < ARRAY_LENGTH(lines); i++) {
		put("proc/self/cgroup", lines[i]);
		assert_false(memory_cgroup_find("proc/self", "proc/self", &cgroup));
	}
}

static void new_cgroup_with_an_old_path_has_another_id(void **state)
{
	struct oom_count before, after;

	put("web/memory.events", EVENTS(0));
	assert_true(memory_cgroup_count_kills("web", &before));
	assert_int_equal(rename("web", "old"), 0);
	put("web/memory.events", EVENTS(0));
	assert_true(memory_cgroup_count_kills("web", &after));
	assert_string_not_equal(before.cgroup_id, after.cgroup_id);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter, leave)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(v2_service_has_its_tightest_ancestors_limit),
		TEST(v2_container_sees_its_cgroup_as_the_root),
		TEST(v2_cgroup_without_the_controller_is_charged_to_its_parent),
		TEST(v1_is_used_where_both_are_mounted),
		TEST(v1_container_has_its_cgroup_mounted_after_a_long_line),
		TEST(cgroup_that_is_out_of_sight_is_not_guessed),
		TEST(new_cgroup_with_an_old_path_has_another_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
