#include "preload/sys/elf_symbols.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

#include "base/os.h"

enum { MAX_KEPT_FILES = 8, MAX_SYMBOL_BYTES = 2048, MAX_NOTE_BYTES = 1024 };

/*
 * Closing any descriptor of a file drops the process's fcntl locks on it. So a file that somebody
 * has locked stays open, and later calls use the same descriptor. An entry is the descriptor plus
 * one. The program may have closed it since, so each use checks what it refers to.
 */
static _Atomic int kept_files[MAX_KEPT_FILES];
static _Atomic unsigned kept_count;

static bool reuse_kept_file(struct elf_file *file, const char *path)
{
	struct stat wanted = { 0 };

	if (!kept_count || os_call(SYS_newfstatat, AT_FDCWD, path, &wanted, 0) != 0)
		return false;
	for (size_t i = 0; i < MAX_KEPT_FILES; i++) {
		file->fd = kept_files[i] - 1;
		if (file->fd >= 0 && os_fstat(file->fd, &file->status) == 0 &&
		    file->status.st_dev == wanted.st_dev && file->status.st_ino == wanted.st_ino)
			return true;
	}
	return false;
}

void elf_close(struct elf_file *file)
{
	/* Unlike F_GETLK, F_OFD_GETLK also reports the locks of this process. */
	struct flock lock = { .l_type = F_WRLCK };

	if (file->stays_open)
		return;
	if (os_call(SYS_fcntl, file->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK)
		kept_files[kept_count++ % MAX_KEPT_FILES] = file->fd + 1;
	else
		os_close(file->fd);
}

bool elf_read(const struct elf_file *file, void *to, size_t bytes, uint64_t offset)
{
	return os_call(SYS_pread64, file->fd, to, bytes, offset) == (long)bytes;
}

bool elf_open(struct elf_file *file, const char *path)
{
	file->stays_open = reuse_kept_file(file, path);
	if (!file->stays_open) {
		if (kept_count >= MAX_KEPT_FILES)
			return false;
		/* The path may have become a FIFO, which would block the open. */
		file->fd = os_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
		if (file->fd < 0)
			return false;
		os_fstat(file->fd, &file->status);
	}
	if (S_ISREG(file->status.st_mode) && elf_read(file, file->head, ELF_HEAD_BYTES, 0) &&
	    !memcmp(file->head, ELFMAG, SELFMAG) && file->head[EI_CLASS] == ELFCLASS64)
		return true;
	elf_close(file);
	return false;
}

/* Saves a system call for what lies in the head. */
static bool read_part(const struct elf_file *file, void *to, size_t bytes, uint64_t offset)
{
	if (offset > ELF_HEAD_BYTES || bytes > ELF_HEAD_BYTES - offset)
		return elf_read(file, to, bytes, offset);
	memcpy(to, file->head + offset, bytes);
	return true;
}

static bool equals_hexadecimal(const char *bytes, size_t length, const char *text)
{
	static const char digits[] = "0123456789abcdef";

	for (const char *end = bytes + length; bytes < end; bytes++, text += 2)
		if (text[0] != digits[(uint8_t)*bytes >> 4] || text[1] != digits[*bytes & 15])
			return false;
	return !*text;
}

static bool notes_have_build_id(struct elf_file *file, const ElfW(Phdr) * segment,
				const char *build_id)
{
	size_t bytes = segment->p_filesz < MAX_NOTE_BYTES ? segment->p_filesz : MAX_NOTE_BYTES;
	size_t alignment = segment->p_align == 8 ? 8 : 4;
	ElfW(Nhdr) note;

	if (!read_part(file, file->chunk, bytes, segment->p_offset))
		return false;
	for (size_t at = 0; at + sizeof(note) <= bytes;) {
		memcpy(&note, file->chunk + at, sizeof(note));
		size_t content = ROUND_UP(at + sizeof(note) + note.n_namesz, alignment);

		if (content + note.n_descsz > bytes)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
		    !memcmp(file->chunk + at + sizeof(note), "GNU", sizeof("GNU")))
			return equals_hexadecimal(file->chunk + content, note.n_descsz, build_id);
		at = ROUND_UP(content + note.n_descsz, alignment);
	}
	return false;
}

bool elf_has_build_id(struct elf_file *file, const char *build_id)
{
	ElfW(Phdr) segment = { 0 };

	for (size_t i = 0; i < file->header.e_phnum; i++) {
		if (!read_part(file, &segment, sizeof(segment),
			       file->header.e_phoff + i * sizeof(segment)))
			break;
		if (segment.p_type == PT_NOTE && notes_have_build_id(file, &segment, build_id))
			return true;
	}
	return false;
}

/* The full symbol table if the file has one, and otherwise that of the exported symbols. */
static bool find_symbol_table(struct elf_file *file, ElfW(Shdr) * table)
{
	const ElfW(Shdr) *sections = (const void *)file->chunk, *best = NULL;
	size_t count = file->header.e_shnum;

	if (count > ELF_CHUNK_BYTES / sizeof(*sections) ||
	    !elf_read(file, file->chunk, count * sizeof(*sections), file->header.e_shoff))
		return false;
	for (size_t i = 0; i < count; i++)
		if (sections[i].sh_type == SHT_SYMTAB ||
		    (sections[i].sh_type == SHT_DYNSYM && !best))
			best = &sections[i];
	if (!best || best->sh_link >= count)
		return false;
	*table = *best;
	file->strings = sections[best->sh_link];
	return true;
}

/* A symbol must contain the address, because in a stripped file the nearest is mostly wrong. */
static void answer_queries(const ElfW(Sym) * symbol, struct elf_query *const *queries, size_t count)
{
	uint64_t bytes = symbol->st_size ? symbol->st_size : 1;
	size_t first = 0;

	for (size_t end = count; first < end;) {
		size_t middle = first + (end - first) / 2;

		if (queries[middle]->address < symbol->st_value)
			first = middle + 1;
		else
			end = middle;
	}
	for (; first < count && queries[first]->address - symbol->st_value < bytes; first++) {
		if (!queries[first]->name || symbol->st_value > queries[first]->start) {
			queries[first]->start = symbol->st_value;
			queries[first]->name = symbol->st_name;
		}
	}
}

void elf_find_functions(struct elf_file *file, struct elf_query *const *queries, size_t count)
{
	const ElfW(Sym) *symbols = (const void *)file->chunk;
	ElfW(Shdr) table;

	_Static_assert(ELF_CHUNK_BYTES % sizeof(*symbols) == 0, "a chunk holds whole symbols");
	if (!find_symbol_table(file, &table))
		return;
	for (uint64_t at = 0; at < table.sh_size; at += ELF_CHUNK_BYTES) {
		size_t left = table.sh_size - at;
		size_t bytes = left < ELF_CHUNK_BYTES ? left : ELF_CHUNK_BYTES;

		if (!elf_read(file, file->chunk, bytes, table.sh_offset + at))
			return;
		for (size_t i = 0; i < bytes / sizeof(*symbols); i++)
			if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
			    symbols[i].st_shndx != SHN_UNDEF)
				answer_queries(&symbols[i], queries, count);
	}
}

const char *elf_symbol_name(struct elf_file *file, const struct elf_query *query)
{
	if (!query->name || query->name >= file->strings.sh_size)
		return NULL;
	size_t left = file->strings.sh_size - query->name;
	size_t bytes = left < MAX_SYMBOL_BYTES ? left : MAX_SYMBOL_BYTES;

	if (!elf_read(file, file->chunk, bytes, file->strings.sh_offset + query->name))
		return NULL;
	file->chunk[bytes] = '\0';
	return file->chunk[0] ? file->chunk : NULL;
}
