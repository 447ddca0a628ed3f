#include "cli/scan/scan.h"

#include <dirent.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/human.h"
#include "base/os.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "cli/scan/at_exit.h"
#include "cli/scan/heap.h"
#include "cli/target/complete.h"
#include "cli/target/kept_scan.h"
#include "cli/target/target.h"
#include "cli/trace/fork.h"
#include "report/tables.h"
#include "report/take.h"

enum { MAX_BLOCKS = 250000000, BYTES_FOR_BLOCK = 48, SMALL_BYTES = 1 << 20 };

/* What has to be read while the process is paused. */
struct pause {
	struct heap *heap;
	const struct ledger_view *view; /* NULL at exit, when the ledger may have no file */
	uint64_t view_address;
	char *ledger;
	size_t ledger_bytes;
	struct pid_list descriptors; /* of epoll and io_uring */
	int64_t length_ns;
	bool saves_all_shared;
};

static struct pid_list find_descriptors(int64_t pid)
{
	struct pid_list found = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd", (int)pid);
	DIR *links = opendir(path);

	for (struct dirent *entry; links && (entry = readdir(links));) {
		char kind[32] = "";

		if (readlinkat(dirfd(links), entry->d_name, kind, sizeof(kind) - 1) < 0 ||
		    (strcmp(kind, "anon_inode:[eventpoll]") != 0 &&
		     strcmp(kind, "anon_inode:[io_uring]") != 0))
			continue;
		array_add(found.pids, found.count, strtol(entry->d_name, NULL, 10));
	}
	if (links)
		closedir(links);
	return found;
}

/* epoll has "data: HEX", and io_uring has "user_data:DECIMAL" or "user_data=DECIMAL". */
static void read_kernel_words(struct heap *heap, int64_t descriptor)
{
	char name[64];

	snprintf(name, sizeof(name), "fdinfo/%d", (int)descriptor);
	char *text = proc_read(heap->image.pid, name, NULL);

	for (char *at = text; (at = strstr(at, "data")) && at[4]; at += 4)
		array_add(heap->kernel_words, heap->kernel_word_count,
			  strtoull(at + 5, NULL, at > text && at[-1] == '_' ? 10 : 16));
	free(text);
}

/* A failure leaves it cut short. */
static void read_ledger_from_memory(struct pause *pause)
{
	struct ledger_view view = { 0 };
	struct ledger_header header = { 0 };

	image_read_process(&pause->heap->image, pause->view_address, &view, sizeof(view));
	image_read_process(&pause->heap->image, (uintptr_t)view.header, &header, sizeof(header));
	size_t used_bytes = MIN((size_t)header.used * LEDGER_UNIT_BYTES, LEDGER_MAX_BYTES);

	pause->ledger = cli_must(malloc(used_bytes + 1));
	for (unsigned i = 0; pause->ledger_bytes < used_bytes; i++) {
		size_t start = segment_start(i), end = MIN(segment_end(i), used_bytes);

		if (!image_read_process(&pause->heap->image, view.origins[i] + start,
					pause->ledger + start, end - start))
			return;
		pause->ledger_bytes = end;
	}
}

static void read_during_pause(void *context)
{
	struct pause *pause = context;

	pause->heap->monotonic_ns = os_clock_ns(CLOCK_MONOTONIC);
	if (pause->view) {
		size_t used_bytes = (size_t)pause->view->header->used * LEDGER_UNIT_BYTES;

		pause->ledger_bytes = MIN(used_bytes, pause->view->mapped_limit_bytes);
		pause->ledger = cli_must(malloc(pause->ledger_bytes + 1));
		memcpy(pause->ledger, pause->view->header, pause->ledger_bytes);
	} else {
		read_ledger_from_memory(pause);
	}
	for (size_t i = 0; i < pause->descriptors.count; i++)
		read_kernel_words(pause->heap, pause->descriptors.pids[i]);
}

static amount live_blocks(const struct snapshot *snapshot)
{
	const struct summary_row *global = snapshot_global(snapshot);
	amount own = { global->current_count, global->current_bytes };

	return global->inherited_count == FIGURE_NULL ?
		       own :
		       own + (amount){ global->inherited_count, global->inherited_bytes };
}

static bool has_room_for(int64_t count, struct refusal *why)
{
	if (count > MAX_BLOCKS)
		return refuse(why, "it has %s blocks, and the limit is %s", human_count(count).text,
			      human_count(MAX_BLOCKS).text);
	/* The command may share a cgroup with the program, which an OOM kill could end too. */
	return count * BYTES_FOR_BLOCK <= SMALL_BYTES ||
	       count * BYTES_FOR_BLOCK <= fork_own_room() ||
	       refuse(why,
		      "the command needs %s for its blocks, and has no room for that: run it outside the program's cgroup, or raise the limit",
		      human_bytes(count * BYTES_FOR_BLOCK).text);
}

static bool can_be_scanned(struct target *target, struct refusal *why)
{
	struct snapshot snapshot = { .omitted = OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS };

	if (!target_is_alive(target))
		return refuse(why, "it is not running");
	if (!target_pid_is_visible(target))
		return refuse(
			why,
			"it is outside this pid namespace: run the command beside it, or on the host");
	if (!target_read(target, &snapshot))
		return refuse(why, "its ledger cannot be read");
	const char *mode = table_variable(&snapshot, "mode");
	bool is_light = mode && !strcmp(mode, "light");
	bool is_older = snapshot.ledger_version < LEDGER_VERSION;
	int64_t count = live_blocks(&snapshot)[COUNT];

	snapshot_release(&snapshot);
	if (is_light)
		return refuse(
			why,
			"it runs in light mode, where blocks have no header to find them by: restart it in exact mode, as with 'heapledger run'");
	if (is_older)
		return refuse(
			why, "its library is older than this command: restart it with the new one");
	return has_room_for(count, why);
}

static bool take_snapshot(struct heap *heap, const struct pause *pause, struct refusal *why)
{
	const char *problem = view_open(&heap->ledger, pause->ledger, pause->ledger_bytes);

	if (problem || (problem = snapshot_take(heap->snapshot, &heap->ledger,
						pause->view ? REASON_LIVE : REASON_EXIT)))
		return refuse(why, "cannot read its ledger: %s", problem);
	snapshot_complete(heap->snapshot);
	stacks_name_lazily(heap->snapshot, &heap->request->names);
	heap->expected = live_blocks(heap->snapshot);
	return pause->view || has_room_for(heap->expected[COUNT], why);
}

/* The copy costs the program memory for as long as it lives, so nothing else is done meanwhile. */
static bool read_graph(struct heap *heap, struct refusal *why)
{
	image_open(&heap->image);
	modules_find(&heap->image);
	threads_unwind(&heap->image);
	if (!areas_find(heap, why))
		return false;
	blocks_find(heap);
	return links_find(heap, why);
}

/* Blocks that are neither held nor lost get a root of their own. Returns their sum. */
static amount adopt(struct heap *heap, uint32_t owner, const char *name)
{
	uint32_t root = roots_named(heap, HOLDER_BLOCKS, name);
	amount sum = NOTHING;

	for (uint32_t block = 0; block < heap->block_count; block++) {
		if (heap->owners[block] != owner)
			continue;
		heap->owners[block] = root;
		heap->parents[block] = NO_BLOCK;
		heap->order[heap->held_count++] = block;
		sum += heap_amount_of(heap, block);
	}
	return sum;
}

static void fill_tables(struct heap *heap, int64_t pause_ns)
{
	struct snapshot *snapshot = heap->snapshot;
	struct scan_row *scan = cli_must(arena_array(&snapshot->arena, 1, sizeof(*scan)));

	if (!heap->is_complete)
		adopt(heap, UNREACHED, "(not reached)");
	lost_find_kinds(heap);
	amount suppressed = adopt(heap, SUPPRESSED, "(suppressed)");

	growth_prepare(heap);
	leaks_fill_table(heap);
	groups_make(heap);
	holders_fill_tables(heap);
	*scan = (struct scan_row){ snapshot->time_ns,
				   pause_ns,
				   heap->found[COUNT],
				   heap->found[BYTES],
				   heap->expected[COUNT],
				   heap->expected[BYTES],
				   .complete = heap->is_complete,
				   .suppressed_count = suppressed[COUNT],
				   .suppressed_bytes = suppressed[BYTES] };
	for (size_t i = 0; i < snapshot->tables[TABLE_LEAKS].count; i++) {
		const struct leak_row *leak = table_row(snapshot, TABLE_LEAKS, i);

		scan->lost_count += leak->count;
		scan->lost_bytes += leak->bytes;
	}
	snapshot->tables[TABLE_SCAN] = (struct table){ scan, 1 };
}

static void release(struct heap *heap)
{
	void *arrays[] = { heap->kernel_words, heap->areas,   heap->blocks,	heap->shapes,
			   heap->origins,      heap->samples, heap->uncounted,	heap->targets,
			   heap->places,       heap->roots,   heap->root_links, heap->owners,
			   heap->parents,      heap->entries, heap->order,	heap->groups,
			   heap->growth };

	for (size_t i = 0; i < ARRAY_LENGTH(arrays); i++)
		free(arrays[i]);
	numbering_release(&heap->shape_numbers);
	numbering_release(&heap->origin_numbers);
	numbering_release(&heap->side_entries);
	numbering_release(&heap->root_numbers);
	claims_release(&heap->claims);
	image_release(&heap->image);
}

static bool pause_and_mark(struct pause *pause, struct refusal *why)
{
	struct heap *heap = pause->heap;
	struct copy_options options = { heap->request->allows_long_pause, read_during_pause, pause,
					heap->image.exiting_tid, pause->saves_all_shared };

	pause->descriptors = find_descriptors(heap->image.pid);
	bool is_done = process_copy_take(heap->image.pid, &options, &heap->image.copy, why);

	pause->length_ns += heap->image.copy.pause_ns;
	if (is_done) {
		is_done = take_snapshot(heap, pause, why) && read_graph(heap, why);
		is_done &= process_copy_release(&heap->image.copy, why);
	}
	free(pause->descriptors.pids);
	if (is_done)
		mark_held(heap);
	return is_done;
}

/*
 * Large shared regions seldom hold blocks, so they are first read after the pause. If they do, a
 * block that looks lost may have had its pointer there, and they are read again during a pause.
 */
static bool find_held(struct pause *pause, struct refusal *why)
{
	struct heap *heap = pause->heap, empty = *heap;
	struct snapshot empty_snapshot = *heap->snapshot;

	if (!pause_and_mark(pause, why))
		return false;
	if (!heap->needs_late_links || heap->held_count == heap->block_count)
		return true;
	release(heap);
	free(pause->ledger);
	snapshot_release(heap->snapshot);
	*heap = empty;
	*heap->snapshot = empty_snapshot;
	*pause = (struct pause){ heap, pause->view, pause->view_address,
				 .length_ns = pause->length_ns, .saves_all_shared = true };
	return pause_and_mark(pause, why);
}

static bool scan_process(struct target *target, const struct scan_request *request,
			 struct snapshot *snapshot, struct refusal *why)
{
	if (!can_be_scanned(target, why))
		return false;
	struct heap heap = { request, snapshot,
			     .image = { target_pid(target), .search = &request->names.search } };
	struct pause pause = { &heap, .view = target_view(target) };
	bool is_done = find_held(&pause, why);

	if (is_done)
		fill_tables(&heap, pause.length_ns);
	release(&heap);
	free(pause.ledger);
	return is_done;
}

static bool needs_stacks(const struct heap *heap, const struct exit_scan *scan)
{
	const struct summary_row *global = snapshot_global(heap->snapshot);

	return heap->held_count < heap->block_count ||
	       MAX(global->high_bytes, global->high_resident_bytes) > scan->harmless_bytes;
}

bool scan_at_exit(struct exit_scan *scan, struct snapshot *snapshot, struct refusal *why)
{
	struct scan_request request = { .names.running_pid = scan->pid,
					.allows_long_pause = true,
					.skips_symbols = !scan->wants_live };
	struct heap heap = { &request, snapshot,
			     .image = { scan->pid, scan->call.tid,
					.search = &request.names.search } };
	struct pause pause = { &heap, .view_address = scan->call.view_address };

	if (scan->harmless_bytes && !scan->wants_live)
		snapshot->omitted = OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS;
	bool is_done = find_held(&pause, why) &&
		       (heap.is_complete || refuse(why, "%s of its %s blocks were found",
						   human_count(heap.found[COUNT]).text,
						   human_count(heap.expected[COUNT]).text));

	if (is_done && snapshot->omitted && needs_stacks(&heap, scan)) {
		/* The graph points into the arena. */
		*snapshot = (struct snapshot){ .arena = snapshot->arena };
		is_done = take_snapshot(&heap, &pause, why);
	}
	if (is_done)
		exit_sort_blocks(&heap, scan);
	release(&heap);
	free(pause.ledger);
	return is_done;
}

bool scan_and_keep(struct target *target, const struct scan_request *request,
		   struct snapshot *snapshot)
{
	struct refusal why;

	if (!scan_process(target, request, snapshot, &why)) {
		cli_fail("cannot scan process %ld: %s", target_pid(target), why.text);
		return false;
	}
	int error = kept_scan_write(target_path(target), target_owner(target), snapshot);

	if (error)
		cli_warn("this scan will not be there after a kill: cannot write it beside %s: %s",
			 target_path(target), strerror(error));
	return true;
}
