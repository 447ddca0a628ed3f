/*
 * Prints all that resident.h and the ledger's ranges say of a process, as two lines of JSON: the
 * snapshot, and the rest. Usage: probe PID [ask | insist | no-scan]
 */
#include <errno.h>
#include <jansson.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cli/resident/resident.h"
#include "ledger/recorder_format.h"
#include "ledger/request.h"
#include "report/json.h"
#include "report/resident_parts.h"

/* A kernel before 6.7 answers PAGEMAP_SCAN so. */
static bool refuse_ioctl(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ ARRAY_LENGTH(code), code });
}

static void put(json_t *object, const char *name, int64_t figure)
{
	json_object_set_new(object, name,
			    figure == FIGURE_NULL ? json_null() : json_integer(figure));
}

static json_t *ranges_of(const struct ledger_view *view)
{
	json_t *ranges = json_array();
	const struct range *range;

	view_each(view, RECORD_RANGE, range)
		if (range->record.key[RANGE_KIND] == RANGE_OF_PROGRAM)
			json_array_append_new(ranges, json_pack("[IIi]", (json_int_t)range->start,
								(json_int_t)range->end,
								(int)range->stack_kind));
	return ranges;
}

static void print_rest(struct target *target, const struct snapshot *snapshot,
		       const struct resident_details *details)
{
	json_t *stacks = json_object(), *folded = json_object();
	json_t *rest = json_pack("{so so so}", "stacks", stacks, "folded", folded, "ranges",
				 ranges_of(target_view(target)));
	struct resident_row rows[RESIDENT_PARTS];

	for (size_t i = 0; i < details->stack_pool_count; i++)
		json_object_set_new(stacks, details->stacks[i].pool,
				    json_pack("[II]", (json_int_t)details->stacks[i].threads,
					      (json_int_t)details->stacks[i].resident_bytes));
	for (int part = 0;
	     part < RESIDENT_PARTS && resident_fold(snapshot->tables[TABLE_RESIDENT], rows); part++)
		put(folded, rows[part].part, rows[part].bytes);
	put(rest, "huge", details->huge_bytes);
	put(rest, "swap", details->swap_bytes);
	put(rest, "mapped_file", details->mapped_file_bytes);
	put(rest, "fragmented", details->fragmented_bytes);
	put(rest, "returnable", details->returnable_bytes);
	put(rest, "overhead", details->overhead_bytes);
	put(rest, "pss", resident_pss_bytes(target_pid(target), false));
	json_dumpf(rest, stdout, JSON_COMPACT);
	json_decref(rest);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[2] : "";
	struct target *target = argc > 1 ? target_open(argv[1], TARGET_READ) : NULL;
	struct snapshot snapshot = { 0 };
	struct writer out = writer_growing(&snapshot.arena);

	if (!target || (!strcmp(mode, "no-scan") && !refuse_ioctl()))
		return 1;
	if (!strcmp(mode, "ask"))
		target_request(target, REQUEST_ALLOCATOR_STATS, 0);
	if (!strcmp(mode, "insist"))
		target_request(target, REQUEST_ALLOCATOR_STATS | REQUEST_INSIST, 0);
	if (!target_read(target, &snapshot))
		return 1;
	resident_read(target, &snapshot);
	json_write_snapshot(&out, &snapshot);
	fputs(out.text, stdout);
	print_rest(target, &snapshot,
		   snapshot.resident_details ? snapshot.resident_details :
					       &(struct resident_details){ 0 });
	snapshot_release(&snapshot);
	target_close(target);
	return 0;
}
