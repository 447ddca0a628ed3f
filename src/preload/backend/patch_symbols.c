#include "preload/backend/patch_symbols.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/os.h"
#include "preload/backend/cxx_symbols.h"
#include "preload/backend/table.h"

static const char *const names[] = {
	"malloc",
	"calloc",
	"realloc",
	"free",
	"memalign",
	"posix_memalign",
	"aligned_alloc",
	"valloc",
	"pvalloc",
	"free_sized",
	"__libc_malloc",
	"free_aligned_sized",
	"__libc_calloc",
	"__libc_free",
	"__libc_realloc",
	"__libc_memalign",
	"__libc_valloc",
	"__libc_pvalloc",
	"mallocx",
	"rallocx",
	"malloc_usable_size",
	"xallocx",
	"sallocx",
	"dallocx",
	"sdallocx",
	"nallocx",
};

/* Returns the protection of the segment that holds the address, and its pages. */
static int find_pages(const struct link_map *map, uintptr_t address, uintptr_t *start,
		      size_t *bytes)
{
	const ElfW(Ehdr) *header = (const void *)map->l_addr;
	const ElfW(Phdr) *segments = (const void *)(map->l_addr + header->e_phoff);

	for (const ElfW(Phdr) *segment = segments; segment < segments + header->e_phnum;
	     segment++) {
		uintptr_t first = map->l_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD || address - first >= segment->p_memsz)
			continue;
		*start = first / os_page_bytes() * os_page_bytes();
		*bytes = first + segment->p_memsz - *start;
		return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
		       (segment->p_flags & PF_X ? PROT_EXEC : 0);
	}
	return PROT_NONE;
}

/* Writes through `memory` if that is a descriptor. Returns false if a write failed. */
static bool redirect(const struct link_map *map, const char *name, int memory)
{
	ElfW(Sym) *symbol = loader_symbol(map, name);

	if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
		return true;
	/* The loader passes over a symbol whose value is 0. */
	const struct link_map *self = loader_own_module();
	ElfW(Addr) value = map == self ? 0 : (uintptr_t)loader_address(self, name) - map->l_addr;

	if (memory >= 0)
		return os_call(SYS_pwrite64, memory, &value, sizeof(value), &symbol->st_value) > 0;
	symbol->st_value = value;
	return true;
}

static bool redirect_all(const struct link_map *map, bool with_allocator, int memory)
{
	bool done = true;

	for (size_t i = 0; with_allocator && map != loader_own_module() && i < ARRAY_LENGTH(names);
	     i++)
		done &= redirect(map, names[i], memory);
	for (int i = 0; with_allocator && map != backend.libc && i < CXX_OPERATOR_COUNT; i++)
		done &= redirect(map, cxx_operator_names[i], memory);
	/*
	 * These two install seccomp filters. They are patched only if nothing else interposes them,
	 * since an interposer that looked up the original would get our hook and loop.
	 */
	if ((void *)backend.prctl == loader_address(map, "prctl"))
		done &= redirect(map, "prctl", memory);
	if ((void *)backend.syscall == loader_address(map, "syscall"))
		done &= redirect(map, "syscall", memory);
	return done;
}

/*
 * On AArch64 the table shares its segment with the code. Making that writable is refused under
 * MemoryDenyWriteExecute, and elsewhere would switch off its branch protection.
 */
static bool redirect_beside_code(const struct link_map *map, bool with_allocator)
{
	int memory = os_open(AT_FDCWD, "/proc/self/mem", O_WRONLY);

	if (memory < 0)
		return false;
	bool done = redirect_all(map, with_allocator, memory);

	os_close(memory);
	return done;
}

static void redirect_module(const struct link_map *map, bool with_allocator)
{
	struct module module;
	uintptr_t start = 0;
	size_t bytes = 0;

	/* The ELF header is at the bias only if the module was linked for address 0. */
	if (!loader_find_module((uintptr_t)map->l_ld, &module) || module.start != map->l_addr)
		return;
	int protection = find_pages(map, (uintptr_t)loader_symbol(map, "malloc"), &start, &bytes);

	if (protection & PROT_EXEC && redirect_beside_code(map, with_allocator))
		return;
	if (!protection || os_call(SYS_mprotect, start, bytes, protection | PROT_WRITE) < 0)
		return;
	redirect_all(map, with_allocator, -1);
	os_call(SYS_mprotect, start, bytes, protection);
}

/* Each page that is written costs a fault, which would be much of a small program's start. */
void patch_libc_symbols_if_needed(bool is_loading)
{
	static _Atomic bool is_done;
	/* Another interposer may look the originals up later, and would loop if it got ours. */
	bool with_allocator = !backend.ahead && backend.kind != BACKEND_OTHER && !backend.is_light;

	if (is_done || loader_is_attached() ||
	    !(is_loading || loader_any_imports(loader_is_look_up, NULL)) ||
	    atomic_exchange(&is_done, true))
		return;
	redirect_module(backend.libc, with_allocator);
	if (with_allocator && backend.map != backend.libc)
		redirect_module(backend.map, true);
}

void patch_withdraw_operators(void)
{
	redirect_module(loader_own_module(), true);
}
