#include "cli/run/libc_functions.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/cli.h"

enum { EXPORTED_WITHOUT_LABEL = 255 };

struct libc_functions {
	size_t count;
	uint64_t *starts; /* rising */
	uint8_t *labels;
};

/* The table in .eh_frame_hdr, as linkers write it. It lists every function, named or not. */
struct unwind_index {
	uint8_t version, frames_encoding, count_encoding, entry_encoding;
	int32_t frames;
	uint32_t count;
	struct {
		int32_t start, description;
	} entries[];
};

/* The file's bytes at an address, or NULL. */
static const void *bytes_at(Elf *elf, uint64_t address, size_t length)
{
	size_t file_bytes;
	const char *file = elf_rawfile(elf, &file_bytes);
	GElf_Phdr segment;

	for (int i = 0; file && gelf_getphdr(elf, i, &segment); i++) {
		uint64_t into = address - segment.p_vaddr, offset = segment.p_offset + into;

		if (segment.p_type == PT_LOAD && into < segment.p_filesz && offset < file_bytes &&
		    length <= file_bytes - offset)
			return file + offset;
	}
	return NULL;
}

static void read_starts(struct libc_functions *functions, Elf *elf)
{
	GElf_Phdr segment = { 0 };

	for (int i = 0; segment.p_type != PT_GNU_EH_FRAME; i++)
		if (!gelf_getphdr(elf, i, &segment))
			return;
	const struct unwind_index *index = bytes_at(elf, segment.p_vaddr, sizeof(*index));

	if (!index || index->count_encoding != DW_EH_PE_udata4 ||
	    index->entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    !bytes_at(elf, segment.p_vaddr,
		      sizeof(*index) + index->count * sizeof(*index->entries)))
		return;
	functions->count = index->count;
	functions->starts = cli_must(calloc(functions->count + 1, sizeof(*functions->starts)));
	functions->labels = cli_must(calloc(functions->count + 1, sizeof(*functions->labels)));
	for (size_t i = 0; i < functions->count; i++)
		functions->starts[i] = segment.p_vaddr + index->entries[i].start;
}

/* How many functions start at or before the address. */
static size_t count_up_to(const struct libc_functions *functions, uint64_t address)
{
	size_t low = 0, high = functions->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (functions->starts[middle] <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* NULL unless a function starts exactly there. */
static uint8_t *label_at(const struct libc_functions *functions, uint64_t start)
{
	size_t count = count_up_to(functions, start);

	return count && functions->starts[count - 1] == start ? &functions->labels[count - 1] :
								NULL;
}

/* Where the code leads if it is a direct jump; otherwise 0. */
static uint64_t jump_target(int machine, const uint8_t *code, size_t length, uint64_t address)
{
	enum { X86_JUMP_NEAR = 0xe9, X86_JUMP_SHORT = 0xeb, ARM_BRANCH = 5, ARM_OPCODE_SHIFT = 26 };
	uint32_t word;

	if (machine == EM_X86_64 && length >= 2 && code[0] == X86_JUMP_SHORT)
		return address + 2 + (int8_t)code[1];
	if (machine == EM_X86_64 && length >= 5 && code[0] == X86_JUMP_NEAR) {
		memcpy(&word, code + 1, sizeof(word));
		return address + 5 + (int32_t)word;
	}
	if (machine != EM_AARCH64 || length < sizeof(word) || address % sizeof(word))
		return 0;
	memcpy(&word, code, sizeof(word));
	/* The low 26 bits are a signed number of words. */
	return word >> ARM_OPCODE_SHIFT == ARM_BRANCH ? address + (int32_t)(word << 6) / 16 : 0;
}

/* Every byte is tried as a jump, since a false one will hardly land on a function's start. */
static void label_tail_calls(struct libc_functions *functions, Elf *elf, const GElf_Sym *symbol,
			     uint8_t label)
{
	const uint8_t *code = bytes_at(elf, symbol->st_value, symbol->st_size);
	GElf_Ehdr header;

	if (!code || !gelf_getehdr(elf, &header))
		return;
	for (size_t at = 0; at < symbol->st_size; at++) {
		uint64_t target = jump_target(header.e_machine, code + at, symbol->st_size - at,
					      symbol->st_value + at);
		uint8_t *known = target ? label_at(functions, target) : NULL;

		if (known && !*known)
			*known = label;
	}
}

/* One function may be exported under several names, of which any may give it a label. */
static void label_exports(struct libc_functions *functions, Elf *elf, Elf_Scn *section,
			  size_t names, libc_label_fn *label_of)
{
	Elf_Data *symbols = elf_getdata(section, NULL);
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		uint8_t *known = label_at(functions, symbol.st_value);

		if (known)
			*known = EXPORTED_WITHOUT_LABEL;
	}
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		const char *name = elf_strptr(elf, names, symbol.st_name);
		uint8_t *known = label_at(functions, symbol.st_value);
		uint8_t label = known && name ? label_of(name) : 0;

		if (label) {
			*known = label;
			label_tail_calls(functions, elf, &symbol, label);
		}
	}
}

struct libc_functions *libc_functions_read(Elf *elf, libc_label_fn *label_of)
{
	struct libc_functions *functions = cli_must(calloc(1, sizeof(*functions)));
	GElf_Shdr header;

	read_starts(functions, elf);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM)
			label_exports(functions, elf, section, header.sh_link, label_of);
	return functions;
}

uint8_t libc_functions_label(const struct libc_functions *functions, uint64_t address)
{
	size_t count = count_up_to(functions, address);
	uint8_t label = count ? functions->labels[count - 1] : 0;

	return label == EXPORTED_WITHOUT_LABEL ? 0 : label;
}
