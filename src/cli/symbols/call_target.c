#include "cli/symbols/call_target.h"

#include <stdbool.h>
#include <string.h>

static bool read_code(Elf *elf, uint64_t address, void *to, size_t bytes)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
		    address - header.sh_addr >= header.sh_size)
			continue;
		Elf_Data *data = elf_rawdata(section, NULL);
		uint64_t at = address - header.sh_addr;

		if (!data || !data->d_buf || at >= data->d_size)
			return false;
		memset(to, 0, bytes);
		memcpy(to, (char *)data->d_buf + at,
		       bytes < data->d_size - at ? bytes : data->d_size - at);
		return true;
	}
	return false;
}

static uint64_t displaced(uint64_t next, const unsigned char *operand)
{
	int32_t displacement;

	memcpy(&displacement, operand, sizeof(displacement));
	return next + (uint64_t)(int64_t)displacement;
}

/* These two return the address of the GOT entry that the call goes through, or 0. */
static uint64_t slot_on_x86(Elf *elf, uint64_t next)
{
	unsigned char call[6], stub[11];

	if (!read_code(elf, next - sizeof(call), call, sizeof(call)))
		return 0;
	if (!memcmp(call, "\xff\x15", 2)) /* call *slot(%rip) */
		return displaced(next, call + 2);
	uint64_t target = displaced(next, call + 2);

	if (call[1] != 0xe8 || !read_code(elf, target, stub, sizeof(stub)))
		return 0;
	size_t at = memcmp(stub, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4; /* endbr64 */

	at += stub[at] == 0xf2; /* bnd */
	return memcmp(stub + at, "\xff\x25", 2) ? 0 : displaced(target + at + 6, stub + at + 2);
}

static uint64_t sign_extended(uint64_t field, int bits)
{
	return (field ^ UINT64_C(1) << (bits - 1)) - (UINT64_C(1) << (bits - 1));
}

static uint64_t slot_on_aarch64(Elf *elf, uint64_t next)
{
	uint32_t call, stub[3];

	if (!read_code(elf, next - 4, &call, sizeof(call)) || call >> 26 != 0x25) /* bl */
		return 0;
	uint64_t target = next - 4 + 4 * sign_extended(call & 0x3ffffff, 26);

	if (!read_code(elf, target, stub, sizeof(stub)))
		return 0;
	size_t at = stub[0] == 0xd503245f; /* bti c */
	uint32_t page = stub[at], load = stub[at + 1];

	/* adrp x16, slot; ldr x17, [x16, slot] */
	if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;
	return ((target + 4 * at) & ~UINT64_C(0xfff)) +
	       (sign_extended((page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3), 21) << 12) +
	       UINT64_C(8) * (load >> 10 & 0xfff);
}

static const char *symbol_of_slot(Elf *elf, uint64_t slot)
{
	GElf_Shdr header, table;
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
			continue;
		Elf_Data *data = elf_getdata(section, NULL);
		Elf_Scn *symbols = elf_getscn(elf, header.sh_link);

		for (int i = 0; gelf_getrela(data, i, &relocation); i++)
			if (relocation.r_offset == slot && gelf_getshdr(symbols, &table) &&
			    gelf_getsym(elf_getdata(symbols, NULL),
					(int)GELF_R_SYM(relocation.r_info), &symbol) &&
			    symbol.st_name && symbol.st_shndx == SHN_UNDEF)
				return elf_strptr(elf, table.sh_link, symbol.st_name);
	}
	return NULL;
}

const char *call_target_import(Elf *elf, uint64_t address)
{
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header))
		return NULL;
	/* A frame's address is that of the last byte of its call. */
	uint64_t slot = header.e_machine == EM_X86_64  ? slot_on_x86(elf, address + 1) :
			header.e_machine == EM_AARCH64 ? slot_on_aarch64(elf, address + 1) :
							 0;

	return slot ? symbol_of_slot(elf, slot) : NULL;
}
