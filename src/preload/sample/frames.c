#include "preload/sample/frames.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>

#include "preload/sys/image.h"

/* The bounds of the library's own code, from the linker. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char etext[] __attribute__((visibility("hidden")));

/* It is static because the caller's stack may be tiny. The recorder lock guards it. */
static union {
	struct module_record module;
	char bytes[sizeof(struct module_record) + MODULE_PATH_BYTES];
} described;

/* The first link is gone once the main thread has exited, and qemu does not emulate the second. */
static long read_executable_link(char *path)
{
	long length =
		os_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, MODULE_PATH_BYTES - 1);

	if (length > 0)
		return length;
	return os_call(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/exe", path,
		       MODULE_PATH_BYTES - 1);
}

/* For the executable, /proc is tried before AT_EXECFN, which may name a script or a link. */
static void find_path(const struct image *image, char *path)
{
	const char *name = image->path[0] ? image->path : (const char *)getauxval(AT_EXECFN);
	long length = image->path[0] || !getauxval(AT_BASE) ? 0 : read_executable_link(path);

	if (length > 0) {
		const long mark = strlen(" (deleted)");

		path[length] = '\0';
		if (length > mark && !strcmp(path + length - mark, " (deleted)"))
			path[length - mark] = '\0';
		return;
	}
	if (name && name[0] != '/' && strchr(name, '/'))
		length = os_call(SYS_getcwd, path, MODULE_PATH_BYTES / 2);
	if (length > 0)
		path[length - 1] = '/';
	length = length > 0 ? length : 0;
	writer_print(path + length, MODULE_PATH_BYTES - length, "%s", name ? name : "program");
}

/* Size and time stand in for a build id only if the file is older than the process. */
static void note_file(const struct ledger *ledger, const struct image *image,
		      struct module_record *module)
{
	struct stat status;
	const char *path =
		image->path[0] || !getauxval(AT_BASE) ? module->path : "/proc/thread-self/exe";

	if (os_call(SYS_newfstatat, AT_FDCWD, path, &status, 0) < 0)
		return;
	int64_t changed_ns = status.st_ctim.tv_sec * NS_PER_SECOND + status.st_ctim.tv_nsec;

	if (path == module->path && changed_ns > ledger->view.header->start_ns)
		return;
	module->file_bytes = status.st_size;
	module->file_mtime_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
}

static void describe(const struct ledger *ledger, const struct image *image,
		     struct module_record *module)
{
	const unsigned char *id;
	size_t id_length = image_build_id(image, &id);

	memset(module, 0, sizeof(*module));
	find_path(image, module->path);
	module->record.key[MODULE_PATH_CAPACITY] = strlen(module->path) + 1;
	if (id_length && id_length <= BUILD_ID_BYTES) {
		module->record.key[MODULE_BUILD_ID_LENGTH] = id_length;
		memcpy(module->build_id, id, id_length);
	} else {
		note_file(ledger, image, module);
	}
}

static size_t body_bytes_of(const struct module_record *module)
{
	return sizeof(*module) - sizeof(module->record) + module->record.key[MODULE_PATH_CAPACITY];
}

const struct module_record *frames_add_module(struct ledger *ledger,
					      const struct module_record *model)
{
	const struct module_record *newest = view_newest(&ledger->view, RECORD_MODULE);
	struct module_record *module = NULL;

	if ((newest && newest->record.serial + 1 >= LIMIT_MODULES) || ledger_is_full(ledger))
		return NULL;
	lock_take(&ledger->registry_lock);
	ref at = ledger_reserve(ledger, RECORD_MODULE, model->record.key[MODULE_PATH_CAPACITY]);

	if (at) {
		module = ledger_at(ledger, at);
		memcpy(&module->record + 1, &model->record + 1, body_bytes_of(model));
		module->record.key[MODULE_PATH_CAPACITY] = model->record.key[MODULE_PATH_CAPACITY];
		module->record.key[MODULE_BUILD_ID_LENGTH] =
			model->record.key[MODULE_BUILD_ID_LENGTH];
		ledger_publish(ledger, at);
	}
	lock_release(&ledger->registry_lock);
	return module;
}

static const struct module_record *intern(struct ledger *ledger, const struct module_record *wanted)
{
	const struct module_record *module;

	view_each(&ledger->view, RECORD_MODULE, module)
		if (body_bytes_of(module) == body_bytes_of(wanted) &&
		    !memcmp(&module->record + 1, &wanted->record + 1, body_bytes_of(wanted)))
			return module;
	return frames_add_module(ledger, wanted);
}

/*
 * For an address in no module, the range is that address alone. The range is empty if another
 * thread may be unloading the module. `is_caller` says that the module called the hook, and so
 * cannot be unloaded now.
 */
static NOINLINE struct code_range find_range(struct process *process, uintptr_t address,
					     bool is_caller)
{
	struct recorder *recorder = &process->recorder;
	struct image image;

	for (unsigned i = 0; i < recorder->range_count; i++)
		if (address - recorder->code_ranges[i].start < recorder->code_ranges[i].bytes)
			return recorder->code_ranges[i];
	enum image_answer answer = image_hold_code(address, &image);

	if (answer == IMAGE_BUSY && !(is_caller && image_find_code(address, &image)))
		return (struct code_range){ 0 };
	if (answer == IMAGE_NONE)
		return (struct code_range){ address, 1,
					    -(address >> FRAME_OFFSET_BITS << FRAME_OFFSET_BITS) };
	const ElfW(Phdr) *segment = image_segment_at(&image, address, PF_X);
	struct code_range range = { image.bias + segment->p_vaddr, segment->p_filesz, 0 };

	describe(process_ledger(process), &image, &described.module);
	image_release(&image);
	const struct module_record *module = intern(process_ledger(process), &described.module);

	if (module)
		range.to_frame =
			((frame_t)(module->record.serial + 1) << FRAME_OFFSET_BITS) - image.bias;
	recorder->code_ranges[recorder->ranges_added++ % CODE_RANGES] = range;
	recorder->range_count += recorder->range_count < CODE_RANGES;
	return range;
}

size_t frames_from_addresses(struct process *process, uintptr_t *addresses, size_t count,
			     bool *is_complete)
{
	struct code_range range = { 0 };
	size_t kept = 0;

	if (unlikely(process->recorder.has_stale_code) &&
	    atomic_exchange(&process->recorder.has_stale_code, false))
		process->recorder.range_count = process->recorder.ranges_added = 0;

	for (size_t i = 0; i < count; i++) {
		uintptr_t address = addresses[i];

		if (address - range.start >= range.bytes) {
			if (address - (uintptr_t)__ehdr_start < (uintptr_t)(etext - __ehdr_start))
				continue;
			range = find_range(process, address, !kept);
			if (!range.bytes) {
				*is_complete = false;
				break;
			}
		}
		addresses[kept++] = address + range.to_frame;
	}
	return kept;
}
