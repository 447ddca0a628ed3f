#include "cli/target/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/os/proc.h"
#include "cli/target/choose.h"
#include "cli/target/complete.h"
#include "cli/target/dump.h"
#include "cli/target/kept_scan.h"
#include "cli/target/ledger_file.h"
#include "cli/target/locate.h"
#include "ledger/request.h"
#include "store/directory.h"

enum { WHY_BYTES = 512, POLL_US = 2000 };

struct target {
	struct located place;
	struct ledger_file file; /* not mapped for a dump */
	struct dump dump;
	size_t first, count; /* the snapshots that the user named */
	bool was_visible;
};

static struct target *new_target(const struct located *place)
{
	struct target *target = cli_must(calloc(1, sizeof(*target)));

	memcpy(&target->place, place, sizeof(*place));
	target->count = 1;
	return target;
}

void target_close(struct target *target)
{
	if (!target)
		return;
	ledger_file_unmap(&target->file);
	dump_release(&target->dump);
	close(target->place.fd);
	free(target);
}

static struct target *give_up(struct target *target, const char *why)
{
	cli_fail("cannot read %s: %s", target->place.path, why);
	target_close(target);
	return NULL;
}

static struct target *open_ledger(const struct located *place)
{
	struct target *target = new_target(place);
	const char *problem = ledger_file_map(&target->file, place->fd);

	return problem ? give_up(target, problem) : target;
}

static struct target *open_dump(const struct located *place)
{
	struct target *target = new_target(place);
	const struct dump *dump = &target->dump;
	char reason[WHY_BYTES];
	struct writer why = writer_fixed(reason, sizeof(reason));

	if (!dump_load(&target->dump, place->fd, &why))
		return give_up(target, reason);
	if (dump->skipped_parts == 1)
		cli_warn("%s: passed over what starts at line %zu, which is no whole snapshot",
			 place->path, dump->first_skipped_line);
	else if (dump->skipped_parts)
		cli_warn("%s: passed over %zu parts that are no whole snapshot, from line %zu on",
			 place->path, dump->skipped_parts, dump->first_skipped_line);
	target->count = dump->count;
	return target;
}

static struct target *open_file(const char *path, size_t length)
{
	struct located place = { 0 };

	snprintf(place.path, sizeof(place.path), "%.*s", (int)length, path);
	place.fd = file_open_regular(AT_FDCWD, place.path, 0, &place.status);
	if (place.fd >= 0)
		return locate_describe(&place) ? open_ledger(&place) : open_dump(&place);
	if (place.fd == -ESPIPE)
		cli_fail("cannot read %s: it is a pipe or a device: save it to a file first",
			 place.path);
	else
		cli_fail("cannot read %s: %s%s", place.path, strerror(-place.fd),
			 place.fd == -EACCES ? ": run as its owner or as root" :
					       " (" TARGET_KINDS ")");
	return NULL;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

bool target_is_pid(const char *name)
{
	return is_number(name);
}

/* The @N at the end of a name, or NULL. */
static const char *snapshot_mark(const char *name)
{
	const char *mark = strrchr(name, '@');

	return mark && is_number(mark + 1 + (mark[1] == '-')) ? mark : NULL;
}

/* FILE@N, unless there is a file of that very name. */
static struct target *open_file_or_snapshot(const char *name)
{
	const char *mark = snapshot_mark(name);

	if (!mark || access(name, F_OK) == 0)
		return open_file(name, strlen(name));
	struct target *target = open_file(name, mark - name);
	long number = strtol(mark + 1, NULL, 10);

	if (!target)
		return NULL;
	target->first = number < 0 ? target->count + number : (size_t)number - 1;
	if (target->first < target->count) {
		target->count = 1;
		return target;
	}
	cli_fail("%s has no snapshot %s: choose from @1 to @%zu", target->place.path, mark,
		 target->count);
	target_close(target);
	return NULL;
}

static bool is_executable(const char *path)
{
	struct stat status;
	char start[4] = "";
	int fd = file_open_regular(AT_FDCWD, path, 0, &status);

	if (fd < 0)
		return false;
	bool has_start = read(fd, start, sizeof(start)) == sizeof(start);

	close(fd);
	return has_start && (!memcmp(start, "\177ELF", 4) || !memcmp(start, "#!", 2));
}

bool target_is_program_name(const char *name)
{
	struct stat status;

	if (!*name || strchr(name, '/') || snapshot_mark(name) || target_is_pid(name))
		return false;
	if (lstat(name, &status) < 0)
		return errno == ENOENT;
	return S_ISDIR(status.st_mode) || is_executable(name);
}

static struct target *open_any(const char *name)
{
	struct located place;

	if (target_is_pid(name))
		return choose_by_pid(name, &place) ? open_ledger(&place) : NULL;
	if (target_is_program_name(name))
		return choose_by_name(name, &place) ? open_ledger(&place) : NULL;
	return open_file_or_snapshot(name);
}

struct target *target_open(const char *name, enum target_access access)
{
	struct target *target = open_any(name);

	if (!target || access == TARGET_READ)
		return target;
	if (!target_view(target))
		cli_fail("%s is a dump: give the pid of a running process", name);
	else if (!target_is_alive(target))
		cli_fail(
			"process %ld has ended or called exec: its ledger can only be read, as by 'heapledger report'",
			target_pid(target));
	else if (!ledger_file_make_writable(&target->file))
		cli_fail("cannot write to %s: %s", target->place.path,
			 errno == ENOTSUP ? "restart its process with this release's library" :
					    strerror(errno));
	else
		return target;
	target_close(target);
	return NULL;
}

struct target *target_try_pid(int64_t pid)
{
	struct located place;

	if (locate_running(pid, &place))
		return NULL;
	struct target *target = new_target(&place);

	if (!ledger_file_map(&target->file, place.fd))
		return target;
	target_close(target);
	return NULL;
}

struct visitor {
	void (*visit)(struct target *target, void *context);
	void *context;
	int64_t unopenable;
};

static void visit_located(const struct located *place, void *context)
{
	struct visitor *visitor = context;
	struct target *target = open_ledger(place);

	if (target)
		visitor->visit(target, visitor->context);
	else if (place->alive)
		visitor->unopenable++;
	target_close(target);
}

int64_t target_each_ledger(void (*visit)(struct target *target, void *context), void *context)
{
	struct visitor visitor = { .visit = visit, .context = context };

	locate_all(visit_located, &visitor);
	return visitor.unopenable;
}

int64_t target_pid(const struct target *target)
{
	return target->place.pid;
}

const char *target_path(const struct target *target)
{
	return target->place.path;
}

uid_t target_owner(const struct target *target)
{
	return target->place.status.st_uid;
}

const struct ledger_view *target_view(const struct target *target)
{
	return target->file.memory ? &target->file.view : NULL;
}

bool target_is_writable(const struct target *target)
{
	return target->file.writable;
}

bool target_is_alive(const struct target *target)
{
	return target_view(target) && target->file.view.header->state != LEDGER_EXITED &&
	       locate_is_in_use(&target->place);
}

bool target_pid_is_visible(const struct target *target)
{
	struct located place;

	/* A pid does not change, and a large tree asks once for each of its processes. */
	if (target->was_visible && target_is_alive(target))
		return true;
	return ((struct target *)target)->was_visible =
		       locate_has_ledger(target_pid(target), &place) &&
		       place.header.start_ns == target->place.header.start_ns;
}

/* A dying process gives up its memory, and with it the ledger, before it becomes a zombie. */
bool target_called_exec(const struct target *target)
{
	return proc_has_memory(target_pid(target)) &&
	       directory_pid_ran_at(target_pid(target), target->place.header.start_boot_ns);
}

size_t target_snapshot_count(const struct target *target)
{
	return target->count;
}

size_t target_snapshot_number(const struct target *target, size_t index)
{
	return target->first + index + 1;
}

static const char *read_ledger(struct target *target, struct snapshot *snapshot)
{
	const struct ledger_view *view = &target->file.view;
	/* The lock is tested first, so that a process that exits just now is not called dead. */
	enum snapshot_reason reason = target_is_alive(target)		   ? REASON_LIVE :
				      view->header->state == LEDGER_EXITED ? REASON_EXIT :
									     REASON_DEAD;

	return ledger_file_read(&target->file, snapshot, reason);
}

const char *target_read_located(const struct located *place, struct snapshot *snapshot)
{
	struct target *target = new_target(place);
	const char *problem = ledger_file_map(&target->file, place->fd);

	if (!problem)
		problem = read_ledger(target, snapshot);
	target_close(target);
	return problem;
}

bool target_read_at(struct target *target, size_t index, struct snapshot *snapshot)
{
	char reason[WHY_BYTES];
	struct writer why = writer_fixed(reason, sizeof(reason));
	const char *problem = NULL;

	if (target->dump.count > 1)
		writer_format(&why, "snapshot @%zu: ", target_snapshot_number(target, index));
	if (target_view(target))
		problem = read_ledger(target, snapshot);
	else if (!dump_read(&target->dump, target->first + index, snapshot, &why))
		problem = reason;
	if (!problem && !target_view(target)) {
		target->place.pid = snapshot->pid;
		snapshot_complete(snapshot);
	}
	if (problem) {
		cli_fail("cannot read %s: %s", target->place.path, problem);
		snapshot_release(snapshot);
	} else if (target_view(target) && !(snapshot->omitted & OMIT_STACKS)) {
		kept_scan_read(target->place.path, target_owner(target), snapshot);
	}
	return !problem;
}

bool target_read(struct target *target, struct snapshot *snapshot)
{
	return target_read_at(target, target->count - 1, snapshot);
}

bool target_await(struct target *target, unsigned requests, int wait_ms)
{
	int64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + wait_ms * NS_PER_MS;

	if (!target_view(target))
		return false;
	while (request_is_pending(&target->file.view, requests)) {
		if (os_clock_ns(CLOCK_MONOTONIC) >= deadline_ns || !target_is_alive(target))
			return false;
		usleep(POLL_US);
	}
	/* The answer may be in a new record. */
	return !ledger_file_follow(&target->file) && !ledger_file_shrank(&target->file);
}

bool target_request(struct target *target, unsigned requests, int wait_ms)
{
	if (!target_is_alive(target) || !ledger_file_make_writable(&target->file))
		return false;
	request_post(&target->file.view, requests);
	return target_await(target, requests, wait_ms);
}

bool target_ask_allocator(struct target *target, bool insists, int wait_ms)
{
	return target_request(target, REQUEST_ALLOCATOR_STATS | (insists ? REQUEST_INSIST : 0),
			      wait_ms);
}
