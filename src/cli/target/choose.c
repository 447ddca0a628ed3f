#include "cli/target/choose.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/human.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "store/directory.h"

#define REMOVE_IPC                                                            \
	"systemd's RemoveIPC=yes deletes a user's files in /dev/shm, unless " \
	"'loginctl enable-linger' was run or HEAPLEDGER_DIR is elsewhere"

enum { MAX_LISTED = 8, SECONDS_LENGTH = 19 };

struct choice {
	size_t candidates;
	struct located *best;
};

/* The user's own comes before another's, or anybody could displace it with a later date. */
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

	if (choice->candidates++ && !is_better(ledger, choice->best)) {
		close(ledger->fd);
		return;
	}
	if (choice->candidates > 1)
		close(choice->best->fd);
	memcpy(choice->best, ledger, sizeof(*ledger));
}

static void explain_running_without_ledger(int64_t pid)
{
	int64_t child = proc_first_child(pid);

	if (proc_has_library(pid))
		cli_fail(
			"process %ld has the library but no ledger file: either it was forked and has "
			"not used the heap since, or its HEAPLEDGER_DIR is none or unusable, or an "
			"attach has failed",
			pid);
	else if (child && locate_has_ledger(child, &(struct located){ 0 }))
		cli_fail("process %ld has no ledger, but its child %ld has one", pid, child);
	else
		cli_fail(
			"process %ld has no ledger: start it with 'heapledger run' or "
			"LD_PRELOAD=libheapledger.so, or, for any command but 'leaks', record it from now on: "
			"heapledger attach %ld",
			pid, pid);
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
		cli_fail("there is no process %s, and no ledger of it: a clean exit leaves none; "
			 "'heapledger list' shows "
			 "those that are kept, and --tree finds its descendants",
			 pid);
	else if (error == EACCES)
		cli_fail("process %s is closed to this user: %s", pid,
			 geteuid() ? "run as the user who started it, or as root" :
				     "even root needs CAP_SYS_PTRACE, in that process's namespace");
	else if (error == ESTALE)
		cli_fail(
			"the ledger of process %s was deleted: only root can still read it; " REMOVE_IPC,
			pid);
	else
		explain_running_without_ledger(strtol(pid, NULL, 10));
}

static void explain_dead_choice(const struct choice *choice, bool pid_is_running)
{
	const struct located *best = choice->best;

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

static bool choose_running(int64_t pid, struct located *chosen, int *error)
{
	*error = locate_running(pid, chosen);
	/* After `heapledger run ... &`, a shell's $! is the wrapper's pid. */
	if (*error && (*error != ENOENT || !proc_is_this_command(pid) ||
		       locate_running(proc_first_child(pid), chosen)))
		return false;
	if (!chosen->status.st_nlink)
		cli_warn(
			"the ledger of process %ld was deleted, and will not outlive it: " REMOVE_IPC,
			chosen->pid);
	return true;
}

bool choose_by_pid(const char *pid, struct located *chosen)
{
	int64_t number = strtol(pid, NULL, 10);
	struct choice choice = { .best = chosen };
	int error;

	if (choose_running(number, chosen, &error))
		return true;
	if (number)
		locate_in_directories(number, keep_best, &choice);
	if (!choice.candidates) {
		explain_no_ledger(pid, error);
		return false;
	}
	if (!chosen->alive)
		explain_dead_choice(&choice, error != ESRCH);
	return true;
}

struct candidate {
	int64_t pid, parent_pid, start_ns;
	const char *state;
	bool alive;
};

struct name_search {
	const char *program;
	struct choice choice;
	bool with_exited_forks;
	struct candidate *candidates; /* as many as the choice counts */
};

static void keep_if_named(const struct located *ledger, void *context)
{
	struct name_search *search = context;
	const struct ledger_header *header = &ledger->header;
	size_t count = search->choice.candidates;

	if (strncmp(header->command, search->program, sizeof(header->command)) != 0 ||
	    (header->is_forked && header->state == LEDGER_EXITED && !search->with_exited_forks)) {
		close(ledger->fd);
		return;
	}
	const char *ended = header->state == LEDGER_EXITED ? "exited" : "dead";

	search->candidates = array_grow(search->candidates, count, sizeof(struct candidate));
	search->candidates[count] =
		(struct candidate){ ledger->pid, header->parent_pid, header->start_ns,
				    ledger->alive ? "running" : ended, ledger->alive };
	keep_best(ledger, &search->choice);
}

static int compare_candidates(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	return a->alive != b->alive ? ORDER(b->alive, a->alive) : ORDER(b->start_ns, a->start_ns);
}

/* Half of the lines are kept for the dead, whose pids no other tool shows. */
static void list_candidates(const struct candidate *candidates, size_t count)
{
	size_t running = 0, shown = 0;

	while (running < count && candidates[running].alive)
		running++;
	for (size_t i = 0; i < count && shown < MAX_LISTED; i++) {
		if (i < running && i >= MAX_LISTED / 2 && count - i > MAX_LISTED - shown)
			continue;
		fprintf(stderr, "%9ld %-7s started %.*s UTC\n", candidates[i].pid,
			candidates[i].state, SECONDS_LENGTH,
			human_time(candidates[i].start_ns).text);
		shown++;
	}
	if (shown < count)
		fprintf(stderr, "  and %zu more, which 'heapledger list' shows\n", count - shown);
}

static bool is_running_candidate(const struct name_search *search, int64_t pid)
{
	for (size_t i = 0; i < search->choice.candidates; i++)
		if (search->candidates[i].alive && search->candidates[i].pid == pid)
			return true;
	return false;
}

/* The one running candidate whose parent is none of the others, or 0 if there is no such one. */
static int64_t only_root(const struct name_search *search)
{
	int64_t root = 0;

	for (size_t i = 0; i < search->choice.candidates && search->candidates[i].alive; i++) {
		if (is_running_candidate(search, proc_parent(search->candidates[i].pid)))
			continue;
		if (root)
			return 0;
		root = search->candidates[i].pid;
	}
	return root;
}

/* The candidates are sorted, so each parent comes after its child. One that exited is no root. */
static const struct candidate *dead_root(const struct name_search *search, const struct located *of)
{
	const struct candidate *root = NULL, *at = search->candidates;
	int64_t parent_pid = of->header.parent_pid;

	for (; at < search->candidates + search->choice.candidates; at++) {
		if (at->pid == parent_pid && at->start_ns <= of->header.start_ns &&
		    !strcmp(at->state, "dead")) {
			root = at;
			parent_pid = at->parent_pid;
		}
	}
	return root;
}

struct replacement {
	int64_t start_ns;
	struct located *chosen;
};

static void replace_if_wanted(const struct located *ledger, void *context)
{
	struct replacement *replacement = context;
	struct located *chosen = replacement->chosen;

	if (ledger->header.start_ns != replacement->start_ns ||
	    ledger->status.st_uid != chosen->status.st_uid) {
		close(ledger->fd);
		return;
	}
	close(chosen->fd);
	memcpy(chosen, ledger, sizeof(*ledger));
}

/* Returns false if the chosen ledger stays as it was. */
static bool go_to_dead_root(const struct name_search *search, struct located *chosen)
{
	const struct candidate *root = dead_root(search, chosen);

	if (root)
		locate_in_directories(root->pid, replace_if_wanted,
				      &(struct replacement){ root->start_ns, chosen });
	return root && chosen->pid == root->pid;
}

static bool choose_among_several(struct name_search *search)
{
	struct located *chosen = search->choice.best;
	size_t count = search->choice.candidates;

	array_sort(search->candidates, count, sizeof(struct candidate), compare_candidates);
	const char *which = "which is running";
	bool is_chosen = true, is_root = search->candidates[1].alive;

	if (is_root) {
		close(chosen->fd);
		is_chosen = !locate_running(only_root(search), chosen);
		which = "the parent of those that run";
	} else if (!chosen->alive) {
		is_root = go_to_dead_root(search, chosen);
		which = is_root ? "the root of the newest tree" : "the newest";
	}
	if (is_chosen)
		cli_warn("%zu ledgers are of %s: this is %ld, %s; give a pid for another", count,
			 search->program, chosen->pid, which);
	else
		cli_fail("several processes are called %s: give the pid of one", search->program);
	list_candidates(search->candidates, count);
	if (is_chosen && is_root)
		fputs("  --tree takes them together in explain, report, top, sql and record\n",
		      stderr);
	return is_chosen;
}

bool choose_by_name(const char *program, struct located *chosen)
{
	struct name_search search = { .program = program, .choice.best = chosen };

	/* As in `list`, the old workers that a reload leaves behind count only if there is no
	 * other. */
	locate_all(keep_if_named, &search);
	search.with_exited_forks = true;
	if (!search.choice.candidates)
		locate_all(keep_if_named, &search);
	size_t count = search.choice.candidates;
	bool is_chosen = count == 1 || (count && choose_among_several(&search));

	if (!count)
		cli_fail("cannot read %s: %s, and no program of that name has a ledger "
			 "(" TARGET_KINDS ")",
			 program,
			 access(program, F_OK) ? strerror(ENOENT) :
						 "it is neither a ledger nor a dump");
	else if (is_chosen && !chosen->alive && chosen->status.st_uid != geteuid())
		cli_warn("this ledger is another user's: %s", chosen->path);
	free(search.candidates);
	return is_chosen;
}
