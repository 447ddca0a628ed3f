#include "cli/target/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/common/proc.h"
#include "cli/target/dump.h"
#include "cli/target/ledger_file.h"
#include "cli/target/locate.h"
#include "ledger/request.h"
#include "report/take.h"
#include "store/directory.h"

enum { WHY_BYTES = 512, POLL_US = 2000 };

struct target {
	struct located place;
	struct ledger_file file; /* not mapped for a dump */
	struct dump dump;
	size_t first, count; /* the snapshots that the user named */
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
			 place.fd == -EACCES ?
				 ": run as its owner or as root" :
				 " (a TARGET is a pid, a ledger file or a JSON dump)");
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

/* FILE@N, unless there is a file of that very name. */
static struct target *open_file_or_snapshot(const char *name)
{
	const char *mark = strrchr(name, '@');

	if (!mark || !is_number(mark + 1 + (mark[1] == '-')) || access(name, F_OK) == 0)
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

struct choice {
	size_t candidates;
	struct located best;
};

/* The user's own comes before another's, or anybody could outbid it with a file dated later. */
static bool is_better(const struct located *one, const struct located *other)
{
	bool is_own = one->status.st_uid == geteuid();

	if (one->alive != other->alive)
		return one->alive;
	if (is_own != (other->status.st_uid == geteuid()))
		return is_own;
	return one->header.start_ns > other->header.start_ns;
}

static void keep_best(const struct located *ledger, void *context)
{
	struct choice *choice = context;

	if (choice->candidates++ && !is_better(ledger, &choice->best)) {
		close(ledger->fd);
		return;
	}
	if (choice->candidates > 1)
		close(choice->best.fd);
	memcpy(&choice->best, ledger, sizeof(*ledger));
}

static void explain_running_without_ledger(int64_t pid)
{
	int64_t child = proc_first_child(pid);
	struct target *of_child = child ? target_try_pid(child) : NULL;

	if (proc_has_library(pid))
		cli_fail(
			"process %ld has the library but no ledger file: either it was forked and has "
			"not used the heap since, or its HEAPLEDGER_DIR is none or unusable",
			pid);
	else if (of_child)
		cli_fail("process %ld has no ledger, but its child %ld has one", pid, child);
	else
		cli_fail("process %ld has no ledger: start it with 'heapledger run' or "
			 "LD_PRELOAD=libheapledger.so",
			 pid);
	target_close(of_child);
}

static void explain_no_ledger(const char *pid, int error)
{
	const char *closed = locate_closed_directory();

	if (error == ESRCH && closed)
		cli_fail(
			"there is no process %s, and %s is closed to this user: run as its owner, or "
			"as root",
			pid, closed);
	else if (error == ESRCH)
		cli_fail("there is no process %s, and no ledger of it: a clean exit leaves none, "
			 "and 'heapledger list' shows those that are kept",
			 pid);
	else if (error == EACCES)
		cli_fail("process %s is closed to this user: %s", pid,
			 geteuid() ? "run as the user who started it, or as root" :
				     "even root needs CAP_SYS_PTRACE, in that process's namespace");
	else if (error == ESTALE)
		cli_fail("the ledger of process %s was deleted: only root can still read it", pid);
	else
		explain_running_without_ledger(strtol(pid, NULL, 10));
}

static void explain_dead_choice(const struct choice *choice, bool pid_is_running)
{
	const struct located *best = &choice->best;

	if (pid_is_running && directory_pid_ran_at(best->pid, best->header.start_boot_ns))
		cli_warn(
			"this is not the ledger of the running process %ld: either that has called exec since, or the ledger is from another pid namespace",
			best->pid);
	else if (pid_is_running)
		cli_warn("pid %ld now belongs to another process: this ledger is of an earlier one",
			 best->pid);
	if (choice->candidates > 1)
		cli_warn(
			"%zu ledgers have pid %ld: this is %s, and 'heapledger list' shows the rest",
			choice->candidates, best->pid, best->path);
	else if (best->status.st_uid != geteuid())
		cli_warn("this ledger is another user's: %s", best->path);
}

static struct target *open_pid(const char *name)
{
	int64_t pid = strtol(name, NULL, 10);
	struct choice choice = { 0 };
	int error = locate_running(pid, &choice.best);

	if (!error)
		return open_ledger(&choice.best);
	/* After `heapledger run ... &`, a shell's $! is the wrapper's pid. */
	if (error == ENOENT && proc_is_this_command(pid) &&
	    !locate_running(proc_first_child(pid), &choice.best))
		return open_ledger(&choice.best);
	if (pid)
		locate_in_directories(pid, keep_best, &choice);
	if (!choice.candidates) {
		explain_no_ledger(name, error);
		return NULL;
	}
	if (!choice.best.alive)
		explain_dead_choice(&choice, error != ESRCH);
	return open_ledger(&choice.best);
}

struct target *target_open(const char *name, enum target_access access)
{
	struct target *target = target_is_pid(name) ? open_pid(name) : open_file_or_snapshot(name);

	if (!target || access == TARGET_READ)
		return target;
	if (!target_view(target))
		cli_fail("%s is a dump: give the pid of a running process", name);
	else if (!target_is_alive(target))
		cli_fail(
			"process %ld has ended or called exec: its ledger can only be read, as by 'heapledger report'",
			target_pid(target));
	else if (!ledger_file_make_writable(&target->file))
		cli_fail("cannot write to %s: %s", target->place.path, strerror(errno));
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
	       directory_is_alive(target->place.fd);
}

bool target_is_in_sight(const struct target *target)
{
	struct located place;

	if (locate_running(target_pid(target), &place))
		return false;
	close(place.fd);
	return place.header.start_ns == target->place.header.start_ns;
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
	/* In this order, so that a process that exits just now is not called dead. */
	const char *reason = target_is_alive(target)		  ? "live" :
			     view->header->state == LEDGER_EXITED ? "exit" :
								    "dead";
	const char *problem = snapshot_take(snapshot, view, reason);

	return ledger_file_shrank(&target->file) ? "the file shrank while it was open" : problem;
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
	else if (dump_read(&target->dump, target->first + index, snapshot, &why))
		target->place.pid = snapshot->pid;
	else
		problem = reason;
	if (problem) {
		cli_fail("cannot read %s: %s", target->place.path, problem);
		snapshot_release(snapshot);
	}
	return !problem;
}

bool target_read(struct target *target, struct snapshot *snapshot)
{
	return target_read_at(target, target->count - 1, snapshot);
}

bool target_await(struct target *target, unsigned requests, int wait_ms)
{
	int64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + wait_ms * (NS_PER_SECOND / 1000);

	if (!target_is_writable(target))
		return false;
	while (request_is_pending(&target->file.view, requests)) {
		if (os_clock_ns(CLOCK_MONOTONIC) >= deadline_ns || !target_is_alive(target))
			return false;
		usleep(POLL_US);
	}
	return !ledger_file_shrank(&target->file);
}

bool target_request(struct target *target, unsigned requests, int wait_ms)
{
	if (!target_is_alive(target) || !ledger_file_make_writable(&target->file))
		return false;
	request_post(&target->file.view, requests);
	return target_await(target, requests, wait_ms);
}

bool target_ask_for_allocator_stats(struct target *target, int wait_ms)
{
	return target_request(target, REQUEST_ALLOCATOR_STATS, wait_ms);
}
