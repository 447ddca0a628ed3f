#include "preload/sys/image.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>

#include "base/os.h"
#include "preload/sys/loader.h"

static bool read_module(const struct link_map *map, uintptr_t address, struct image *image)
{
	*image = (struct image){ .map = map, .bias = map->l_addr, .path = map->l_name };
	image->segment_count = loader_segments(map, &image->segments);
	return image_segment_at(image, address, PF_X);
}

/* Modules loaded at startup are never unloaded, so their part of the list needs no lock. */
static bool search_startup_modules(uintptr_t address, struct image *image)
{
	const struct link_map *map = loader_first_module();

	for (size_t i = 0; map && i < loader_startup_module_count(); i++, map = map->l_next)
		if (read_module(map, address, image))
			return true;
	return false;
}

bool image_find_code(uintptr_t address, struct image *image)
{
	struct loaded_object found;

	if (!loader_can_find_objects())
		return search_startup_modules(address, image);
	return loader_find_object(address, &found) && read_module(found.map, address, image);
}

/*
 * The loader unmaps a module before _dl_find_object forgets it. So a reader counts itself among the
 * module's holders and then looks whether it is going, and dlclose does the reverse. If they
 * collide, the reader gives up or dlclose waits. Modules share the counts, by their hash.
 */
enum { SLOTS = 64 };

static _Atomic int holders[SLOTS];
static LARGE_DATA const struct link_map *_Atomic going[SLOTS];
static _Atomic int unloads, unlisted; /* threads in dlclose, and those that found `going` full */

static THREAD_LOCAL struct {
	uint64_t slots; /* a bit for each of its entries in `going` */
	int depth;
	bool is_unlisted;
} own;

static _Atomic int *holders_of(const struct link_map *map)
{
	return &holders[(uintptr_t)map * UINT64_C(0x9e3779b97f4a7c15) >> 58];
}

static bool may_be_unmapping(const struct link_map *map)
{
	/* The modules that libc closes for itself bypass our hook. A dlclose may begin meanwhile.
	 */
	if (!unloads)
		return loader_is_unloading() && !unloads;
	for (unsigned i = 0; i < SLOTS; i++)
		if (going[i] == map && !(own.slots >> i & 1))
			return true;
	return unlisted > own.is_unlisted;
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
		return read_module(found.map, address, image) ? IMAGE_HELD : IMAGE_NONE;
	const struct link_map *map = found.map;

	/* Without this early check, a stream of readers that give up could keep dlclose waiting. */
	if (may_be_unmapping(map))
		return IMAGE_BUSY;
	++*holders_of(map);
	bool is_busy = may_be_unmapping(map);

	if (!is_busy && loader_find_object(address, &found) && found.map == map &&
	    read_module(map, address, image)) {
		image->holders = holders_of(map);
		return IMAGE_HELD;
	}
	--*holders_of(map);
	return is_busy ? IMAGE_BUSY : IMAGE_NONE;
}

void image_release(const struct image *image)
{
	if (image->holders)
		--*image->holders;
}

static void list_as_going(const struct link_map *map)
{
	for (unsigned i = 0; i < SLOTS; i++) {
		if (atomic_compare_exchange_strong(&going[i], &(const struct link_map *){ NULL },
						   map)) {
			own.slots |= UINT64_C(1) << i;
			return;
		}
	}
	unlisted += !own.is_unlisted;
	own.is_unlisted = true;
}

/* The wait is limited, because the thread that holds an image may have been stopped. */
static void withdraw(const struct link_map *map)
{
	enum { SLEEP_NS = 100000, MAX_SLEEPS = 10000 };

	list_as_going(map);
	for (int sleeps = 0; sleeps<MAX_SLEEPS && * holders_of(map)> 0; sleeps++)
		os_call(SYS_futex, &sleeps, FUTEX_WAIT_PRIVATE, sleeps,
			&(struct timespec){ .tv_nsec = SLEEP_NS });
}

void image_begin_unload(const struct link_map *map)
{
	unloads += !own.depth++;
	withdraw(map);
}

void image_note_destructors(uintptr_t address)
{
	struct loaded_object found;

	if (own.depth && loader_can_find_objects() && loader_find_object(address, &found))
		withdraw(found.map);
}

/* A dlclose in a destructor leaves the unmapping to the outer one. */
void image_end_unload(void)
{
	if (--own.depth)
		return;
	for (; own.slots; own.slots &= own.slots - 1)
		going[__builtin_ctzll(own.slots)] = NULL;
	unlisted -= own.is_unlisted;
	own.is_unlisted = false;
	unloads--;
}

/* A needless store would copy a page, in a child that may only call exec. */
void image_forget_threads(void)
{
	for (unsigned i = 0; i < SLOTS; i++) {
		if (holders[i])
			holders[i] = 0;
		if (going[i] && !(own.slots >> i & 1))
			going[i] = NULL;
	}
	if (unloads) {
		unloads = own.depth > 0;
		unlisted = own.is_unlisted;
	}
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
