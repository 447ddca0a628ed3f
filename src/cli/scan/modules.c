/* The modules of a process, from the ELF headers in its memory. */
#include <limits.h>
#include <link.h>
#include <string.h>

#include "base/os.h"
#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/scan/image.h"
#include "cli/symbols/module_file.h"
#include "ledger/recorder_format.h"

enum { MAX_SEGMENTS = 64, MAX_DYNAMIC_ENTRIES = 256, DTV_ENTRY_BYTES = 16 };

static const char *read_build_id(struct image *image, struct extent notes, uint64_t alignment)
{
	unsigned char id[BUILD_ID_BYTES];
	Elf64_Nhdr note;

	for (uint64_t at = notes.start; at < notes.end && at < notes.start + PAGE_BYTES;
	     at = ROUND_UP(at + note.n_descsz, alignment)) {
		image_read(image, at, &note, sizeof(note));
		at = ROUND_UP(at + sizeof(note) + note.n_namesz, alignment);
		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    note.n_descsz > sizeof(id))
			continue;
		struct writer out = writer_growing(&image->arena);

		image_read(image, at, id, note.n_descsz);
		for (size_t i = 0; i < note.n_descsz; i++)
			writer_format(&out, "%02x", id[i]);
		return out.text;
	}
	return NULL;
}

static void add_segment(struct image *image, struct loaded_module *module,
			const Elf64_Phdr *segment)
{
	if (segment->p_type == PT_LOAD && !module->extent.end)
		module->bias = module->extent.start - (segment->p_vaddr - segment->p_offset);
	struct extent extent = { module->bias + segment->p_vaddr,
				 module->bias + segment->p_vaddr + segment->p_memsz };

	if (segment->p_type == PT_LOAD)
		module->extent.end = extent.end;
	else if (segment->p_type == PT_DYNAMIC)
		module->dynamic_section = extent.start;
	else if (segment->p_type == PT_TLS)
		module->tls_bytes = segment->p_memsz;
	else if (segment->p_type == PT_NOTE && !module->row.build_id)
		module->row.build_id = read_build_id(image, extent, segment->p_align == 8 ? 8 : 4);
}

/* A file that the program has mapped only to read it has no segment that is executable. */
static bool has_code(const struct regions *regions, const struct region *first, uint64_t end)
{
	for (const struct region *region = first;
	     region < regions->list + regions->count && region->start < end; region++)
		if (region->is_executable && !strcmp(region->name, first->name))
			return true;
	return false;
}

static void add_module(struct image *image, const struct region *region)
{
	struct loaded_module module = { .extent.start = region->start,
					.row = { .file_bytes = FIGURE_NULL } };
	Elf64_Phdr segments[MAX_SEGMENTS];
	Elf64_Ehdr header;

	image_read(image, region->start, &header, sizeof(header));
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS)
		return;
	image_read(image, region->start + header.e_phoff, segments,
		   header.e_phnum * sizeof(*segments));
	for (size_t i = 0; i < header.e_phnum; i++)
		add_segment(image, &module, &segments[i]);
	if (!has_code(&image->copy.regions, region, module.extent.end))
		return;
	module.row.module = arena_text(&image->arena, region->name);
	array_add(image->modules, image->module_count, module);
}

/* Only the program has a DT_DEBUG entry, which leads to the loader's list of modules. */
static uint64_t find_first_link_map(struct image *image, const struct loaded_module *module)
{
	Elf64_Dyn entry = { .d_tag = DT_NEEDED };

	for (size_t i = 0; module->dynamic_section && entry.d_tag && i < MAX_DYNAMIC_ENTRIES; i++) {
		image_read(image, module->dynamic_section + i * sizeof(entry), &entry,
			   sizeof(entry));
		if (entry.d_tag == DT_DEBUG && entry.d_un.d_ptr)
			return image_word(image,
					  entry.d_un.d_ptr + offsetof(struct r_debug, r_map));
	}
	return 0;
}

/* The loader numbers the modules that have TLS in the order of its list. */
static void number_tls_blocks(struct image *image)
{
	uint64_t map = 0;
	size_t last_id = 0;

	for (size_t i = 0; i < image->module_count && !map; i++)
		map = find_first_link_map(image, &image->modules[i]);
	for (size_t i = 0; map && i < LIMIT_MODULES; i++) {
		struct loaded_module *module = image_module_at(
			image, image_word(image, map + offsetof(struct link_map, l_ld)));

		if (module && module->tls_bytes)
			module->tls_id = ++last_id;
		map = image_word(image, map + offsetof(struct link_map, l_next));
	}
}

void modules_find(struct image *image)
{
	const struct regions *regions = &image->copy.regions;

	for (const struct region *region = regions->list; region < regions->list + regions->count;
	     region++)
		if (region->name[0] == '/' && !region->offset && region->is_readable &&
		    !region->is_shared && !image_module_at(image, region->start))
			add_module(image, region);
	number_tls_blocks(image);
}

static int compare_with_module(const void *address, const void *module)
{
	struct extent extent = ((const struct loaded_module *)module)->extent;

	return *(const uint64_t *)address < extent.start ? -1 :
							   *(const uint64_t *)address >= extent.end;
}

struct loaded_module *image_module_at(const struct image *image, uint64_t address)
{
	return image->module_count ? bsearch(&address, image->modules, image->module_count,
					     sizeof(*image->modules), compare_with_module) :
				     NULL;
}

struct binary *image_binary(const struct image *image, struct loaded_module *module)
{
	const char *fault;
	char path[PATH_MAX];
	struct stat file;

	if (module->was_opened)
		return module->binary;
	module->was_opened = true;
	/* The name of a file that has been replaced ends in "(deleted)", so this one is the same.
	 */
	snprintf(path, sizeof(path), "/proc/%d/root%s", (int)image->pid, module->row.module);
	if (!module->row.build_id && stat(path, &file) == 0) {
		module->row.file_bytes = file.st_size;
		module->row.file_mtime_ns =
			file.st_mtim.tv_sec * NS_PER_SECOND + file.st_mtim.tv_nsec;
	}
	module->binary = module_file_open(&module->row, image->pid, image->search, &fault);
	return module->binary;
}

struct extent image_tls_of(struct image *image, const struct copied_thread *thread,
			   const struct loaded_module *module)
{
#ifdef __x86_64__
	uint64_t vector = image_word(image, thread->thread_pointer + WORD_BYTES);
#else
	uint64_t vector = image_word(image, thread->thread_pointer);
#endif
	/* The entry before the vector has its length. */
	if (!module->tls_id || module->tls_id > image_word(image, vector - DTV_ENTRY_BYTES))
		return (struct extent){ 0 };
	uint64_t start = image_word(image, vector + module->tls_id * DTV_ENTRY_BYTES);

	return (struct extent){ start,
				start && start != UINT64_MAX ? start + module->tls_bytes : 0 };
}
