/* Every process and every ledger that this user can see, before it is known which belong together.
 */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "cli/target/locate.h"

enum { CENSUS_BUCKETS = 4096, TICKS_UNKNOWN = -1 };

struct census_ledger {
	const char *path;
	const char *ancestors; /* the text of ANSWER_ANCESTORS */
	struct stat status;
	struct ledger_header header;
	bool alive;
	bool is_listed; /* `list` shows it, so a program's name may stand for it */
};

/* A process that runs, that has left a ledger, or that only a descendant's ledger remembers. */
struct node {
	int64_t pid;	 /* as this command sees it, where that can be known */
	int64_t own_pid; /* as it sees itself, where that can be known */
	int64_t ticks;	 /* its start time as in /proc/PID/stat, or TICKS_UNKNOWN */
	bool in_proc;
	int64_t proc_parent_pid;
	const char *command;
	struct census_ledger *ledger; /* or NULL */

	struct node *parent, *first_child, *next_sibling;
	struct node *next;	     /* in the list of all */
	struct node *next_in_bucket; /* by own_pid */
	struct node *next_in_proc;   /* by pid */
	struct tree_member *member;  /* for the caller's use */
};

struct census {
	struct arena arena;
	struct node *nodes;
	size_t count;
	struct node *by_own_pid[CENSUS_BUCKETS], *by_proc_pid[CENSUS_BUCKETS];
};

/* Looks in the usual directories, and beside the ledger at `path` unless that is NULL. */
struct census *census_take(const char *path);
void census_release(struct census *census);

/* Adds a process that is gone and has left no ledger. */
struct node *census_add_gone(struct census *census, int64_t own_pid, int64_t ticks);

/* Gives a running process the ledger that it has mapped, if it has none yet. */
void census_ask_process(struct census *census, struct node *node);

/* These two return NULL if there is no such node. */
struct node *census_find(const struct census *census, const struct ledger_header *header);
struct node *census_running(const struct census *census, int64_t pid);

/* The start of the chain, through next_in_bucket, that has all nodes with this own_pid. */
static inline struct node *census_bucket(const struct census *census, int64_t own_pid)
{
	return census->by_own_pid[(uint64_t)own_pid % CENSUS_BUCKETS];
}

/* The tick of /proc/PID/stat in which a time of CLOCK_BOOTTIME falls. */
int64_t census_ticks(int64_t boot_ns);

/* Whether two ledgers were made since the same boot. NULL stands for the present. */
bool census_same_boot(const struct census_ledger *one, const struct census_ledger *other);

static inline bool node_is_gone(const struct node *node)
{
	return !node->in_proc && !node->ledger;
}
