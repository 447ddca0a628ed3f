#include "cli/attach/load.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/attach/patch.h"
#include "cli/attach/safe_stop.h"
#include "cli/attach/stub.h"
#include "cli/common/cli.h"
#include "cli/os/proc.h"
#include "cli/trace/filters.h"
#include "cli/trace/resume.h"
#include "cli/trace/tracer.h"

/* What is mapped into the process for the time of the loading. */
struct parcel {
	char code[PAGE_BYTES];
	char file_name[32], function_name[32], path[PATH_MAX + sizeof(ATTACH_PATH_MARK)];
	char file[];
};

struct visit {
	struct remote remote;
	struct attach_request *request;
	uint64_t function, mmap, munmap;
	struct parcel *parcel; /* NULL if the library is there already */
	struct stub_request stub;
	struct tracee thread;
	int end_signal;
	struct patches patches;
	int64_t pause_ns;
};

static uint64_t libc_symbol(const struct visit *visit, const char *name)
{
	return remote_symbol(&visit->remote, "libc.so", name);
}

/* The linker may have inlined its functions into their callers. */
static bool has_allocator_in_executable(const struct remote *remote)
{
	char path[PATH_MAX] = "";

	if (readlinkat(remote->directory, "exe", path, sizeof(path) - 1) < 0)
		return false;
	for (size_t i = 0; i < remote->regions.count; i++)
		if (!strcmp(remote->regions.list[i].name, path))
			return remote_symbol_at(remote, remote->regions.list[i].start, "malloc");
	return false;
}

static bool can_load(const struct visit *visit, struct refusal *why)
{
	const struct remote *remote = &visit->remote;

	if (remote_module(remote, "libheapledger.so"))
		return refuse(why, "it has the library of another release: restart it");
	bool has_glibc = remote_module(remote, "libc.so.6") || remote_module(remote, "libc-2.");

	if (!has_glibc && (remote_module(remote, "ld-musl") || remote_module(remote, "libc.so")))
		return refuse(why, "it uses musl, and heapledger needs glibc");
	if (!has_glibc)
		return refuse(why, "it is not linked dynamically to glibc, so it cannot load a "
				   "library");
	if (!libc_symbol(visit, "dlopen"))
		return refuse(why, "its glibc is older than 2.34");
	if (has_allocator_in_executable(remote))
		return refuse(why, "its allocator is linked into the program, where its calls "
				   "cannot be redirected");
	return true;
}

/* The loader reads no further than the last segment, so the debug information is left out. */
static bool read_library(struct visit *visit, const char *path, struct refusal *why)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf64_Ehdr header = { 0 };
	Elf64_Phdr segment;
	size_t bytes = sizeof(header);

	os_call(SYS_pread64, fd, &header, sizeof(header), 0);
	for (size_t i = 0; i < header.e_phnum; i++)
		if (pread(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)) >
			    0 &&
		    segment.p_offset + segment.p_filesz > bytes)
			bytes = segment.p_offset + segment.p_filesz;
	visit->parcel = cli_must(calloc(1, sizeof(struct parcel) + bytes));
	visit->stub.file_bytes = pread(fd, visit->parcel->file, bytes, 0);
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	memcpy(visit->parcel->file, &header, sizeof(header));
	os_close(fd);
	return visit->stub.file_bytes == (long)bytes || refuse(why, "%s cannot be read", path);
}

static bool sees_same_file(const struct remote *remote, const char *path)
{
	char theirs[PATH_MAX + 8];
	struct stat own, other;

	snprintf(theirs, sizeof(theirs), "root%s", path);
	return !stat(path, &own) && !fstatat(remote->directory, theirs, &other, 0) &&
	       own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

static bool pack_parcel(struct visit *visit, const char *library, struct refusal *why)
{
	struct stub_request *stub = &visit->stub;

	if (!read_library(visit, library, why))
		return false;
	struct parcel *parcel = visit->parcel;

	memcpy(parcel->code, __start_attach_stub, __stop_attach_stub - __start_attach_stub);
	/* With the slash, its line in /proc/PID/maps ends as that of the file would. */
	snprintf(parcel->file_name, sizeof(parcel->file_name), "/libheapledger.so");
	snprintf(parcel->function_name, sizeof(parcel->function_name), NAME_OF(ATTACH_FUNCTION));
	if (sees_same_file(&visit->remote, library))
		snprintf(parcel->path, sizeof(parcel->path), ATTACH_PATH_MARK "%s", library + 1);
	stub->digits_end = snprintf(stub->descriptor_path, sizeof(stub->descriptor_path),
				    ATTACH_PATH_MARK "proc/thread-self/fd//////////0");
	stub->errno_location = (int *(*)(void))libc_symbol(visit, "__errno_location");
	stub->syscall = (long (*)(long, ...))libc_symbol(visit, "syscall");
	stub->dlopen = (void *(*)(const char *, int))libc_symbol(visit, "dlopen");
	stub->dlsym = (void *(*)(void *, const char *))libc_symbol(visit, "dlsym");
	stub->dlerror = (char *(*)(void))libc_symbol(visit, "dlerror");
	visit->mmap = libc_symbol(visit, "mmap");
	visit->munmap = libc_symbol(visit, "munmap");
	return true;
}

/* The hooks will run on every thread. A container's filter only makes calls fail, which is safe. */
static bool seccomp_permits(struct visit *visit, struct refusal *why)
{
	struct pid_list threads = proc_threads(visit->remote.pid);
	long filter_count = tracee_status(visit->thread.tid, "Seccomp_filters:");
	struct filter_outcomes outcomes;
	bool is_alike = true;

	for (size_t i = 0; i < threads.count; i++)
		is_alike &=
			tracee_status((pid_t)threads.pids[i], "Seccomp_filters:") <= filter_count;
	free(threads.pids);
	if (!filters_read(visit->thread.tid, &outcomes, why))
		return false;
	if (filters_permit(&outcomes, FILTER_ALLOWS, (int[]){ SYS_gettid, SYS_tkill, -1 }))
		visit->end_signal = tracee_ignored_signal(visit->thread.tid);
	return (is_alike && !memchr(outcomes.of_call, FILTER_KILLS, sizeof(outcomes.of_call)) &&
		filters_permit(&outcomes, FILTER_ALLOWS, (int[]){ -1 })) ||
	       refuse(why, "its seccomp filter might kill it for a system call of the library's");
}

/* Calls a function with a copy of `data` on the thread's stack, and reads that back. */
static int call_with(struct visit *visit, uint64_t function, void *data, size_t bytes)
{
	enum { RED_ZONE_BYTES = 128 };
	uint64_t place = (visit->thread.registers.stack_pointer - RED_ZONE_BYTES - bytes) / 16 * 16;
	struct remote_call call = { function,
				    { place, visit->end_signal },
				    visit->remote.sigreturn,
				    place,
				    visit->end_signal };

	if (!remote_write(&visit->remote, place, data, bytes))
		return ESRCH;
	int error = tracee_call(&visit->thread, visit->remote.memory_fd, &call, NULL);

	return error || remote_read(&visit->remote, place, data, bytes) ? error : ESRCH;
}

static bool load(struct visit *visit, struct refusal *why)
{
	struct stub_request *stub = &visit->stub;
	size_t bytes = sizeof(struct parcel) + stub->file_bytes;
	struct remote_call call = { .function = visit->mmap,
				    .arguments = { 0, bytes, PROT_READ | PROT_EXEC,
						   MAP_PRIVATE | MAP_ANONYMOUS, -1 },
				    .sigreturn = visit->remote.sigreturn };
	int64_t address = 0;
	int error = tracee_call(&visit->thread, visit->remote.memory_fd, &call, &address);

	if (!error && address < 0)
		return refuse(why, "it may not map code: %s", strerror((int)-address));
	const struct parcel *there = (const void *)address;

	if (!error) {
		stub->file_name = there->file_name;
		stub->function_name = there->function_name;
		stub->path = *visit->parcel->path ? there->path : NULL;
		stub->file = there->file;
		error = remote_write(&visit->remote, address, visit->parcel, bytes) ?
				call_with(visit, address, stub, sizeof(*stub)) :
				EFAULT;
	}
	call = (struct remote_call){ .function = visit->munmap,
				     .arguments = { address, bytes },
				     .sigreturn = visit->remote.sigreturn };
	if (!error)
		error = tracee_call(&visit->thread, visit->remote.memory_fd, &call, &address);
	if (error)
		return tracee_refuse(visit->thread.tid, error, why);
	visit->function = (uintptr_t)stub->function;
	stub->load_error[sizeof(stub->load_error) - 1] = '\0';
	return visit->function ||
	       refuse(why, "it could not load the library: %s",
		      stub->copy_error ? strerror(stub->copy_error) : stub->load_error);
}

static bool ask(struct visit *visit, enum attach_verb verb, struct refusal *why)
{
	struct attach_request request = *visit->request;

	request.verb = verb;
	int error = call_with(visit, visit->function, &request, sizeof(request));

	visit->request->answer = request.answer;
	visit->request->is_recording = request.is_recording;
	if (!error && verb == VERB_LIST_DETOURS && request.answer == ATTACH_DONE &&
	    !patches_read(&visit->patches, &request))
		error = ESRCH;
	return !error || tracee_refuse(visit->thread.tid, error, why);
}

/* An attach or a detach that was cut short has left the work half done, and either can end it. */
static bool serve(struct visit *visit, struct refusal *why)
{
	struct attach_request *request = visit->request;
	struct patches *patches = &visit->patches;
	bool attaches = request->verb == VERB_ATTACH;

	if (registers_has_shadow_stack(visit->thread.tid))
		return refuse(why, "it has a shadow stack, which forbids calls from outside");
	if (!seccomp_permits(visit, why) || (visit->parcel && !load(visit, why)) ||
	    !ask(visit, VERB_LIST_DETOURS, why))
		return false;
	if (request->answer == ATTACH_DONE && request->is_recording == attaches &&
	    patches->placed_count == (attaches ? patches->count : 0))
		request->answer = ATTACH_NOT_NEEDED;
	if (request->answer != ATTACH_DONE)
		return true;
	if ((attaches && !patches_prepare(patches, why)) || !ask(visit, request->verb, why))
		return false;
	return request->answer != ATTACH_DONE || patches_write(patches, attaches, why);
}

static bool stop_and_ask(void *context, struct refusal *why)
{
	struct visit *visit = context;
	int64_t stop_ns;

	if (!safe_stop(&visit->remote, &visit->thread, &stop_ns, why))
		return false;
	bool is_well = serve(visit, why);

	resume_thread(&visit->remote, &visit->thread);
	visit->pause_ns = os_clock_ns(CLOCK_MONOTONIC) - stop_ns;
	return is_well;
}

bool load_and_ask(pid_t pid, const char *library, struct attach_request *request,
		  struct pauses *pauses, struct refusal *why)
{
	struct visit visit = { .request = request,
			       .patches = { .remote = &visit.remote, .thread = &visit.thread } };

	if (!remote_begin(pid, &visit.remote, why))
		return false;
	visit.function = remote_symbol(&visit.remote, "libheapledger", NAME_OF(ATTACH_FUNCTION));
	request->answer = ATTACH_NOT_NEEDED;
	bool is_well = !visit.function && request->verb == VERB_DETACH;

	if (!is_well && remote_await_threads(&visit.remote, why) &&
	    (visit.function || (can_load(&visit, why) && pack_parcel(&visit, library, why))))
		is_well = visit.remote.sigreturn ?
				  tracer_run(stop_and_ask, &visit, why) :
				  refuse(why, "its libc has no code to return from a signal");
	*pauses = (struct pauses){ visit.pause_ns, visit.patches.pause_ns };
	free(visit.parcel);
	remote_end(&visit.remote);
	return is_well;
}
