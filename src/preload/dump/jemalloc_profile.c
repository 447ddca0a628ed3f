#include "preload/dump/jemalloc_profile.h"

#include <errno.h>
#include <fcntl.h>

#include "base/append.h"
#include "base/human.h"
#include "base/os.h"
#include "ledger/note.h"
#include "ledger/request.h"
#include "preload/backend/mallctl.h"
#include "preload/backend/resolve.h"
#include "preload/state/config.h"

enum { PROFILES_LISTED = 8, NAME_TRIES = 1000 };

static bool is_possible, was_on, was_ever_on;

static bool read_switch(const char *name)
{
	bool value = false;

	return mallctl_read(name, &value, sizeof(value)) && value;
}

void profile_publish_state(struct process *process)
{
	note_set(process_ledger(process), NOTE_VARIABLE, "jemalloc_profiling",
		 was_on ? "ON" : "OFF");
}

bool profile_is_possible(void)
{
	return is_possible;
}

/* This sets a flag, because a note needs the registry lock, which interrupted code may hold. */
void profile_note_skipped(struct process *process)
{
	if (was_on)
		ledger_mark_degraded(process_ledger(process), DEGRADED_EXIT_PROFILE);
}

bool profile_is_on(struct process *process)
{
	bool on = is_possible && read_switch("prof.active");

	was_ever_on |= on;
	if (on != was_on) {
		was_on = on;
		profile_publish_state(process);
	}
	return on;
}

bool profile_thread_is_exiting(void)
{
	bool off = false;

	/* Once jemalloc has taken down the thread's state, this reads false and cannot be set. */
	return is_possible && !read_switch("thread.prof.active") &&
	       backend.mallctl("thread.prof.active", NULL, NULL, &off, sizeof(off)) == EAGAIN;
}

static const char *why_unavailable(void)
{
	if (!backend.mallctl)
		return "heap profiles need jemalloc: start the program with 'heapledger run --profile', or with LD_PRELOAD=\"libheapledger.so libjemalloc.so.2\" and MALLOC_CONF=prof:true";
	if (!read_switch("config.prof"))
		return "this jemalloc was built without profiling: use one configured with --enable-prof, such as Debian's libjemalloc2 for x86-64";
	if (!read_switch("opt.prof"))
		return "jemalloc was started without profiling: restart the program with MALLOC_CONF=prof:true (add ,prof_active:false to switch it on later)";
	return NULL;
}

static bool update_warning(struct process *process, bool succeeded, const struct writer *message)
{
	process_warn(process, "profile", "%s", succeeded ? "" : message->text);
	return succeeded;
}

static void explain_directory(struct writer *message, long error)
{
	writer_format(
		message,
		"cannot write a heap profile in %s: %s; make it a directory that the program can write to, or restart with another HEAPLEDGER_PROFILE_DIR",
		config.options.profile_path, os_error_text(error));
}

void profile_init(struct process *process)
{
	is_possible = read_switch("opt.prof");
	if (!profile_is_on(process) && config.wants_profile && why_unavailable())
		process_warn(process, "profile", "%s", why_unavailable());
}

bool profile_switch(struct process *process, bool on, struct writer *message)
{
	const char *why = why_unavailable();
	int error = why ? 0 : backend.mallctl("prof.active", NULL, NULL, &on, sizeof(on));

	if (why)
		writer_text(message, why);
	else if (error)
		writer_format(message, "jemalloc refused to switch profiling: %s",
			      os_error_text(error));
	profile_is_on(process);
	return update_warning(process, !why && !error, message);
}

/* We make the file, because jemalloc would overwrite one, and let anyone read it. */
static long create_file(struct process *process, char *path, size_t capacity)
{
	int fd = -EEXIST;

	for (int try = 0; fd == -EEXIST && try < NAME_TRIES; try++) {
		writer_print(path, capacity, "%s/jeprof_%s.%d.%u.%s", config.options.profile_path,
			     config.command, process->pid, process->profile_count,
			     human_file_time(os_clock_ns(CLOCK_REALTIME)).text);
		fd = os_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL);
		process->profile_count += fd >= 0 || fd == -EEXIST;
	}
	if (fd >= 0)
		os_close(fd);
	return fd < 0 ? fd : 0;
}

/* jemalloc ignores a short write, so this appends one byte to learn whether the disk is full. */
static long check_for_room(const char *path)
{
	char text[2];
	struct writer line = writer_fixed(text, sizeof(text));

	writer_text(&line, "\n");
	return append_to_file(path, false, &line);
}

static long write_profile(struct process *process, char *path, size_t capacity)
{
	long error = create_file(process, path, capacity);

	if (error)
		return error;
	errno = EIO;
	error = backend.mallctl("prof.dump", NULL, NULL, &path, sizeof(path)) == 0 ?
			check_for_room(path) :
			errno;
	if (error)
		os_call(SYS_unlinkat, AT_FDCWD, path, 0);
	return error;
}

static bool try_flush(struct process *process, struct writer *message)
{
	char path[NOTE_TEXT_BYTES], slot[NOTE_NAME_BYTES];
	const char *why = why_unavailable();

	if (!why && profile_thread_is_exiting()) {
		request_post(&process_ledger(process)->view, REQUEST_PROFILE_FLUSH);
		why = "jemalloc writes no heap profile from a thread that is exiting: it is left to the next thread that allocates, if there is one";
	}
	if (why) {
		writer_text(message, why);
		return false;
	}
	long error = write_profile(process, path, sizeof(path));

	if (error) {
		explain_directory(message, error);
		return false;
	}
	writer_print(slot, sizeof(slot), "%u", process->profile_count % PROFILES_LISTED);
	note_set(process_ledger(process), NOTE_PROFILE, slot, path);
	writer_text(message, path);
	return true;
}

bool profile_flush(struct process *process, struct writer *message)
{
	if (!update_warning(process, try_flush(process, message), message))
		return false;
	if (!profile_is_on(process) && !was_ever_on)
		process_warn(
			process, "profile",
			"heap profiling has not been seen on, so the profile may be empty: run 'heapledger profile %d on' first",
			process->pid);
	return true;
}
