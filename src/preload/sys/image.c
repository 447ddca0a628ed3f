#include "preload/sys/image.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/os.h"
#include "preload/sys/loader.h"

const ElfW(Phdr) * image_segment_at(const struct image *image, uintptr_t address, unsigned flags)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const ElfW(Phdr) *segment = &image->segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
		    address - image->bias - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

const ElfW(Phdr) * image_segment_of_type(const struct image *image, unsigned type)
{
	for (size_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_type == type)
			return &image->segments[i];
	return NULL;
}

/* A library's first page holds its ELF header and, from any usual linker, its program headers. */
static bool read_headers(const struct link_map *map, uintptr_t start, struct image *image)
{
	const ElfW(Ehdr) *header = (const void *)start;

	*image = (struct image){ map->l_addr, map->l_name, NULL, 0, false };
	if (map == loader_first_module()) {
		image->segments = (const void *)getauxval(AT_PHDR);
		image->segment_count = getauxval(AT_PHNUM);
		return true;
	}
	if (!start || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_phoff > PAGE_BYTES ||
	    header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > PAGE_BYTES)
		return false;
	image->segments = (const void *)(start + header->e_phoff);
	image->segment_count = header->e_phnum;
	return true;
}

/* Modules loaded at startup are never unloaded, so their part of the list needs no lock. */
static bool search_startup_modules(uintptr_t address, struct image *image)
{
	const struct link_map *map = loader_first_module();

	for (size_t i = 0; map && i < loader_startup_module_count(); i++, map = map->l_next)
		if ((!i || (address >= map->l_addr && os_probe(map->l_addr) == 0)) &&
		    read_headers(map, map->l_addr, image) && image_segment_at(image, address, PF_X))
			return true;
	return false;
}

static bool read_object(const struct loaded_object *found, uintptr_t address, struct image *image)
{
	/* If ld.so has gaps between its segments, `found` covers only one of them. */
	bool is_loader = found->map->l_addr == _r_debug.r_ldbase;

	return read_headers(found->map, is_loader ? found->map->l_addr : found->start, image) &&
	       image_segment_at(image, address, PF_X);
}

bool image_find_code(uintptr_t address, struct image *image)
{
	struct loaded_object found;

	if (!loader_can_find_objects())
		return search_startup_modules(address, image);
	return loader_find_object(address, &found) && read_object(&found, address, image);
}

/*
 * The loader unmaps a module before _dl_find_object forgets it. So a reader and dlclose each
 * increment their own count and then check the other's. If they collide, the reader gives up or
 * dlclose waits.
 */
static _Atomic int held_images, unloads;
static THREAD_LOCAL int own_unloads;

/* The loader's state also shows the modules that libc closes for itself, bypassing our hook. */
static bool may_be_unmapping(void)
{
	return unloads > own_unloads || loader_is_unloading();
}

/* It does not read `wanted`, which may have been freed. */
static bool is_startup_module(const struct link_map *wanted)
{
	const struct link_map *map = loader_first_module();

	for (size_t left = loader_startup_module_count(); left > 1 && map != wanted; left--)
		map = map->l_next;
	return map == wanted;
}

enum image_answer image_hold_code(uintptr_t address, struct image *image)
{
	struct loaded_object found;

	if (!loader_can_find_objects())
		return search_startup_modules(address, image) ? IMAGE_HELD : IMAGE_NONE;
	if (!loader_find_object(address, &found))
		return IMAGE_NONE;
	if (is_startup_module(found.map))
		return read_object(&found, address, image) ? IMAGE_HELD : IMAGE_NONE;
	/* Without this early check, a stream of readers that give up could keep dlclose waiting. */
	if (may_be_unmapping())
		return IMAGE_BUSY;
	held_images++;
	bool is_busy = may_be_unmapping();

	if (!is_busy && loader_find_object(address, &found) &&
	    read_object(&found, address, image)) {
		image->delays_unload = true;
		return IMAGE_HELD;
	}
	held_images--;
	return is_busy ? IMAGE_BUSY : IMAGE_NONE;
}

void image_release(const struct image *image)
{
	if (image->delays_unload)
		held_images--;
}

/* The wait is limited, because the thread that holds an image may have been stopped. */
void image_begin_unload(void)
{
	enum { SLEEP_NS = 100000, MAX_SLEEPS = 10000 };

	unloads++;
	own_unloads++;
	for (int sleeps = 0; sleeps < MAX_SLEEPS && held_images > 0; sleeps++)
		os_call(SYS_futex, &sleeps, FUTEX_WAIT_PRIVATE, sleeps,
			&(struct timespec){ .tv_nsec = SLEEP_NS });
}

void image_end_unload(void)
{
	own_unloads--;
	unloads--;
}

void image_forget_threads(void)
{
	/* A needless store would copy a page, in a child that may only call exec. */
	if (!held_images && unloads == own_unloads)
		return;
	held_images = 0;
	unloads = own_unloads;
}

static size_t find_build_id(const char *notes, size_t bytes, size_t unit, const unsigned char **id)
{
	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= bytes;) {
		ElfW(Nhdr) note;

		memcpy(&note, notes + at, sizeof(note));
		size_t name_at = at + sizeof(note), id_at = ROUND_UP(name_at + note.n_namesz, unit);

		if (id_at + note.n_descsz > bytes)
			return 0;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(notes + name_at, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU))) {
			*id = (const unsigned char *)notes + id_at;
			return note.n_descsz;
		}
		at = ROUND_UP(id_at + note.n_descsz, unit);
	}
	return 0;
}

size_t image_build_id(const struct image *image, const unsigned char **id)
{
	size_t length = 0;

	for (size_t i = 0; !length && i < image->segment_count; i++) {
		const ElfW(Phdr) *notes = &image->segments[i];
		uintptr_t start = image->bias + notes->p_vaddr;
		const ElfW(Phdr) *loaded =
			notes->p_type == PT_NOTE ? image_segment_at(image, start, PF_R) : NULL;

		if (loaded &&
		    notes->p_filesz <= loaded->p_vaddr + loaded->p_filesz - notes->p_vaddr)
			length = find_build_id((const char *)start, notes->p_filesz,
					       notes->p_align == 8 ? 8 : 4, id);
	}
	return length;
}
