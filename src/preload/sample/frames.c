#include "preload/sample/frames.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>

#include "ledger/registry.h"
#include "preload/sample/python_frames.h"

/* The bounds of the library's own code, from the linker. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char etext[] __attribute__((visibility("hidden")));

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

/* The kernel knows the file of a library's code, wherever the program has moved since it loaded it.
 */
static long read_mapping_link(const struct image *image, char *path)
{
	long length = 0;
	char link[64];

	for (size_t i = 0; i < image->segment_count && length <= 0; i++) {
		const ElfW(Phdr) *segment = &image->segments[i];
		uintptr_t start = image->bias + segment->p_vaddr;

		if (segment->p_type != PT_LOAD)
			continue;
		writer_print(link, sizeof(link), "/proc/self/map_files/%lx-%lx",
			     start & -os_page_bytes(),
			     ROUND_UP(start + segment->p_filesz, os_page_bytes()));
		length = os_call(SYS_readlinkat, AT_FDCWD, link, path, MODULE_PATH_BYTES - 1);
	}
	return length;
}

/* /proc is tried before a relative path, and before AT_EXECFN, which may name a script or a link.
 */
static void find_path(const struct image *image, char *path)
{
	const char *name = image->path[0] ? image->path : (const char *)getauxval(AT_EXECFN);
	long length = image->path[0] == '/'		    ? 0 :
		      image->path[0] || !getauxval(AT_BASE) ? read_mapping_link(image, path) :
							      read_executable_link(path);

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

/* Returns what makes a frame of an address in the image, if it is added to that address. */
static frame_t shift_of(struct process *process, struct scratch *scratch, const struct image *image)
{
	uint64_t key = process_code_key(process, MEMO_IMAGE,
					(uintptr_t)image->segments ^ image->bias << 16);
	frame_t shift;

	if (process_recall(process, key, &shift))
		return shift;
	python_frames_note_module(process, image);
	describe(process_ledger(process), image, &scratch->model.module);
	frame_t module = registry_module(process_ledger(process), &scratch->model.module);

	shift = module ? module - image->bias : 0;
	process_remember(process, key, shift);
	return shift;
}

/*
 * `is_caller` says that the module called the hook, and so cannot be unloaded now. Returns false if
 * another thread is unloading the module.
 */
static bool convert(struct process *process, struct scratch *scratch, uintptr_t address,
		    bool is_caller, frame_t *frame)
{
	uint64_t key = process_code_key(process, MEMO_CODE_PAGE, address / PAGE_BYTES);
	struct image image;
	frame_t shift;

	if (!process_recall(process, key, &shift)) {
		enum image_answer answer = image_hold_code(address, &image);

		if (answer == IMAGE_BUSY && !(is_caller && image_find_code(address, &image)))
			return false;
		if (answer == IMAGE_NONE) {
			*frame = address & ((UINT64_C(1) << FRAME_OFFSET_BITS) - 1);
			return true;
		}
		shift = shift_of(process, scratch, &image);
		image_release(&image);
		process_remember(process, key, shift);
	}
	*frame = address + shift;
	return true;
}

bool frames_from_walk(struct process *process, struct scratch *scratch, struct walk *walk)
{
	size_t count = walk->depth;

	walk->depth = 0;
	for (size_t i = 0; i < count; i++) {
		uintptr_t address = scratch->addresses[i];

		if (address - (uintptr_t)__ehdr_start < (uintptr_t)(etext - __ehdr_start))
			continue;
		if (address & FRAME_IS_SOURCE)
			scratch->addresses[walk->depth] = address;
		else if (!convert(process, scratch, address, !walk->depth,
				  &scratch->addresses[walk->depth]))
			return false;
		walk->depth++;
	}
	return true;
}
