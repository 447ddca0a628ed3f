#include "preload/track/account.h"

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/os.h"
#include "ledger/registry.h"
#include "ledger/request.h"
#include "preload/state/config.h"

/* The last look-up is kept, so that a forked child need not read /etc/passwd. */
static struct {
	struct lock lock; /* a thread that finds it held does without */
	uid_t uid;
	char name[NAME_BYTES];
} known;

/* Whether a line of /etc/passwd is this user's. If so, cuts it down to the name. */
static bool names_user(char *line, const char *uid)
{
	char *name_end = strchr(line, ':');
	const char *field = name_end ? strchr(name_end + 1, ':') : NULL;

	if (!field || strncmp(field + 1, uid, strlen(uid)) != 0 || field[1 + strlen(uid)] != ':')
		return false;
	*name_end = '\0';
	return true;
}

/* getpwuid would allocate, load modules and perhaps ask the network. */
static NOINLINE bool read_passwd(const char *uid, char name[NAME_BYTES])
{
	int fd = os_open(AT_FDCWD, "/etc/passwd", O_RDONLY);
	char chunk[1024] = "", line[NAME_BYTES];
	size_t length = 0;
	bool found = false;
	long got;

	if (fd < 0)
		return false;
	while (!found && (got = os_call(SYS_read, fd, chunk, sizeof(chunk))) > 0) {
		for (long i = 0; i < got && !found; i++) {
			if (chunk[i] == '\n') {
				line[length] = '\0';
				length = 0;
				found = names_user(line, uid);
			} else if (length < sizeof(line) - 1) {
				line[length++] = chunk[i];
			}
		}
	}
	os_close(fd);
	return found && writer_print(name, NAME_BYTES, "%s", line);
}

static void find_user_name(uid_t uid, char name[NAME_BYTES])
{
	bool may_keep = lock_try(&known.lock);
	char number[16];

	if (may_keep && known.name[0] && known.uid == uid) {
		memcpy(name, known.name, NAME_BYTES);
	} else {
		/* $USER can only be about the user that the program was started as. */
		const char *fallback =
			may_keep && !known.name[0] && config.login[0] ? config.login : number;

		writer_print(number, sizeof(number), "%u", uid);
		if (!read_passwd(number, name))
			writer_print(name, NAME_BYTES, "%s",
				     strcmp(fallback, "root") == 0 && uid ? number : fallback);
	}
	if (!may_keep)
		return;
	memcpy(known.name, name, NAME_BYTES);
	known.uid = uid;
	lock_release(&known.lock);
}

/* Some daemons go back and forth between users all the time. */
static NOINLINE ref account_of(struct process *process, uid_t uid)
{
	uint64_t key = hash_add((uint64_t)MEMO_USER << 56, uid), account;
	struct utsname system = { 0 };
	char name[NAME_BYTES] = "";

	if (process_recall(process, key, &account))
		return (ref)account;
	os_call(SYS_uname, &system);
	find_user_name(uid, name);
	account = registry_account(process_ledger(process), name, system.nodename);
	process_remember(process, key, account);
	return (ref)account;
}

void account_follow_user(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	long uid = os_call(SYS_geteuid);
	ref account = account_of(process, uid < 0 ? known.uid : (uid_t)uid);

	if (atomic_exchange(&ledger->account, account) != account)
		request_slow_path_of_all(&ledger->view);
}
