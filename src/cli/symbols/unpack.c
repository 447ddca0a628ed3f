#include "cli/symbols/unpack.h"

#include <gelf.h>
#include <libdeflate.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "cli/common/cli.h"

/* Older headers lack ELFCOMPRESS_ZSTD. No deflate stream exceeds the ratio, so more is damage. */
enum { BY_ZSTD = 2, LARGEST_RATIO = 1032 };

/* The copy has everything at its old offset, and the unpacked sections after that. */
struct copy {
	const char *original;
	size_t original_bytes;
	int fd;
	size_t bytes;
};

static bool keep(const struct copy *copy, size_t offset, size_t bytes)
{
	return offset <= copy->original_bytes && bytes <= copy->original_bytes - offset &&
	       pwrite(copy->fd, copy->original + offset, bytes, (off_t)offset) == (ssize_t)bytes;
}

static bool decompress(const Elf64_Chdr *how, const char *from, size_t bytes, char *to)
{
	if (how->ch_type == BY_ZSTD)
		return ZSTD_decompress(to, how->ch_size, from, bytes) == how->ch_size;
	struct libdeflate_decompressor *state = cli_must(libdeflate_alloc_decompressor());
	bool is_whole = libdeflate_zlib_decompress(state, from, bytes, to, how->ch_size, NULL) ==
			LIBDEFLATE_SUCCESS;

	libdeflate_free_decompressor(state);
	return is_whole;
}

/* Appends the section to the copy, and changes its header to match. */
static bool unpack(struct copy *copy, Elf_Scn *section, Elf64_Shdr *header)
{
	const Elf_Data *packed = elf_rawdata(section, NULL);
	size_t offset = ROUND_UP(copy->bytes, (size_t)getpagesize());
	Elf64_Chdr how;

	if (!packed || !gelf_getchdr(section, &how) ||
	    how.ch_size / LARGEST_RATIO > packed->d_size ||
	    ftruncate(copy->fd, (off_t)(offset + how.ch_size)) != 0)
		return false;
	char *to = mmap(NULL, how.ch_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
			copy->fd, (off_t)offset);

	if (to == MAP_FAILED)
		return false;
	bool is_whole = decompress(&how, (const char *)packed->d_buf + sizeof(how),
				   packed->d_size - sizeof(how), to);

	munmap(to, how.ch_size);
	copy->bytes = offset + how.ch_size;
	header->sh_flags &= ~(Elf64_Xword)SHF_COMPRESSED;
	header->sh_offset = offset;
	header->sh_size = how.ch_size;
	header->sh_addralign = how.ch_addralign;
	return is_whole;
}

/* The places of local variables are large, and nothing here reads them. */
static bool is_unwanted(Elf *elf, const Elf64_Ehdr *file, const Elf64_Shdr *header)
{
	const char *name = elf_strptr(elf, file->e_shstrndx, header->sh_name);

	return name && !strncmp(name, ".debug_loc", strlen(".debug_loc"));
}

static bool fill(struct copy *copy, Elf *elf, const Elf64_Ehdr *file)
{
	bool is_good = keep(copy, 0, sizeof(*file)) &&
		       keep(copy, file->e_shoff, sizeof(Elf64_Shdr)) &&
		       keep(copy, file->e_phoff, file->e_phnum * sizeof(Elf64_Phdr));
	Elf64_Shdr header;

	for (Elf_Scn *section = NULL; is_good && (section = elf_nextscn(elf, section));) {
		off_t place = (off_t)(file->e_shoff + elf_ndxscn(section) * sizeof(header));

		is_good = gelf_getshdr(section, &header);
		if (is_good && is_unwanted(elf, file, &header))
			header.sh_type = SHT_NOBITS;
		if (is_good && header.sh_type != SHT_NOBITS)
			is_good = header.sh_flags & SHF_COMPRESSED ?
					  unpack(copy, section, &header) :
					  keep(copy, header.sh_offset, header.sh_size);
		is_good = is_good &&
			  pwrite(copy->fd, &header, sizeof(header), place) == sizeof(header);
	}
	return is_good;
}

static bool has_compressed_section(Elf *elf)
{
	Elf64_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_COMPRESSED)
			return true;
	return false;
}

int unpack_sections(int fd)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	const Elf64_Ehdr *file = elf64_getehdr(elf);
	struct copy copy = { .fd = -1 };

	if (file && file->e_ident[EI_DATA] == ELFDATA2LSB && has_compressed_section(elf) &&
	    (copy.original = elf_rawfile(elf, &copy.original_bytes)))
		copy.fd = memfd_create("debug file", MFD_CLOEXEC);
	copy.bytes = copy.original_bytes;
	bool is_copied = copy.fd >= 0 && fill(&copy, elf, file);

	elf_end(elf);
	if (copy.fd >= 0)
		close(is_copied ? fd : copy.fd);
	return is_copied ? copy.fd : fd;
}
