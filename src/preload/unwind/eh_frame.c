#include "preload/unwind/eh_frame.h"

/* The low half of an encoding is the value's format, and the high half what it is relative to. */
enum {
	FORMAT_MASK = 0x0f,
	FORMAT_POINTER = 0x00,
	FORMAT_ULEB = 0x01,
	FORMAT_UNSIGNED_16 = 0x02,
	FORMAT_UNSIGNED_32 = 0x03,
	FORMAT_UNSIGNED_64 = 0x04,
	FORMAT_SIGNED = 0x08,
	FORMAT_SIGNED_32 = 0x0b,
	RELATIVE_TO_ITSELF = 0x10,
	RELATIVE_TO_HEADER = 0x30,
};

/* The entries need not be in the header's segment, nor all in the same one. */
static struct cursor cursor_at(const struct image *image, uintptr_t address)
{
	const ElfW(Phdr) *segment = image_segment_at(image, address, PF_R);
	uintptr_t end = segment ? image->bias + segment->p_vaddr + segment->p_filesz : address;

	return (struct cursor){ (const uint8_t *)address, (const uint8_t *)end, !segment };
}

static uint64_t read_value(struct cursor *cursor, unsigned encoding)
{
	unsigned format = encoding & FORMAT_MASK & ~FORMAT_SIGNED;
	bool is_signed = encoding & FORMAT_SIGNED;

	if (format == FORMAT_ULEB)
		return cursor_leb(cursor, is_signed);
	cursor->failed |= format > FORMAT_UNSIGNED_64;
	unsigned bytes = format == FORMAT_UNSIGNED_16 ? 2 : format == FORMAT_UNSIGNED_32 ? 4 : 8;
	uint64_t value = cursor_unsigned(cursor, bytes);

	return is_signed ? (uint64_t)sign_extend(value, 8 * bytes) : value;
}

static uintptr_t read_address(struct cursor *cursor, unsigned encoding)
{
	unsigned relative_to = encoding & ~FORMAT_MASK;
	uintptr_t base = relative_to == RELATIVE_TO_ITSELF ? (uintptr_t)cursor->at : 0;

	cursor->failed |= relative_to && relative_to != RELATIVE_TO_ITSELF;
	return base + read_value(cursor, encoding);
}

/* A CIE or an FDE, from just after its length. No linker writes the 64-bit form of the length. */
static struct cursor entry_at(const struct image *image, uintptr_t address)
{
	struct cursor rest = cursor_at(image, address);

	return cursor_part(&rest, cursor_unsigned(&rest, 4));
}

/* What a CIE says about how its FDEs are written. */
struct fde_format {
	unsigned address_encoding;
	bool has_augmentation;
};

static void read_augmentation(struct cursor *cie, struct cursor letters, struct fde_format *format,
			      struct frame_description *found)
{
	struct cursor data = cursor_part(cie, cursor_uleb(cie));

	format->has_augmentation = true;
	for (uint64_t letter; (letter = cursor_unsigned(&letters, 1));) {
		if (letter == 'R')
			format->address_encoding = (unsigned)cursor_unsigned(&data, 1);
		else if (letter == 'P')
			read_value(&data, (unsigned)cursor_unsigned(&data, 1));
		else if (letter == 'L')
			cursor_unsigned(&data, 1);
		else if (letter == 'S')
			found->is_signal_frame = true;
		else if (letter != 'B' &&
			 letter != 'G') /* AArch64's key and tag marks have no data */
			data.failed = true;
	}
	cie->failed |= data.failed;
}

static bool read_cie(struct cursor cie, struct fde_format *format, struct frame_description *found)
{
	uint64_t id = cursor_unsigned(&cie, 4), version = cursor_unsigned(&cie, 1);
	struct cursor letters = cie;

	while (cursor_unsigned(&cie, 1))
		;
	if (version == 4) /* It adds the sizes of an address and of a segment selector. */
		cursor_part(&cie, 2);
	found->code_unit = cursor_uleb(&cie);
	found->data_unit = cursor_sleb(&cie);
	found->return_register = version == 1 ? cursor_unsigned(&cie, 1) : cursor_uleb(&cie);
	uint64_t first_letter = cursor_unsigned(&letters, 1);

	if (first_letter == 'z')
		read_augmentation(&cie, letters, format, found);
	found->common_program = cie;
	return !cie.failed && !id && (version == 1 || version == 3 || version == 4) &&
	       (!first_letter || first_letter == 'z');
}

static enum eh_frame_result read_fde(const struct image *image, struct cursor fde,
				     uintptr_t address, struct frame_description *found)
{
	struct fde_format format = { FORMAT_POINTER, false };
	uintptr_t here = (uintptr_t)fde.at;
	uint64_t back_to_cie = cursor_unsigned(&fde, 4);

	*found = (struct frame_description){ 0 };
	if (!back_to_cie || !read_cie(entry_at(image, here - back_to_cie), &format, found))
		return EH_FRAME_DAMAGED;
	found->function_start = read_address(&fde, format.address_encoding);
	uint64_t function_bytes = read_value(&fde, format.address_encoding);

	if (format.has_augmentation)
		cursor_part(&fde, cursor_uleb(&fde));
	found->program = fde;
	if (fde.failed)
		return EH_FRAME_DAMAGED;
	return address - found->function_start < function_bytes ? EH_FRAME_FOUND :
								  EH_FRAME_NOT_COVERED;
}

/* Each entry of the table is two 32-bit offsets from the header: a function, and its FDE. */
enum { ENTRY_BYTES = 8, ENTRY_FUNCTION = 0, ENTRY_FDE = 4 };

static uintptr_t entry_field(uintptr_t header, struct cursor table, uint64_t index, unsigned field)
{
	table.at += index * ENTRY_BYTES + field;
	return header + read_value(&table, FORMAT_SIGNED_32);
}

enum eh_frame_result eh_frame_find(const struct image *image, uintptr_t address,
				   struct frame_description *found)
{
	const ElfW(Phdr) *segment = image_segment_of_type(image, PT_GNU_EH_FRAME);

	if (!segment)
		return EH_FRAME_NOT_COVERED;
	uintptr_t header = image->bias + segment->p_vaddr;
	struct cursor table = cursor_at(image, header);
	uint64_t version = cursor_unsigned(&table, 1);
	unsigned section_encoding = (unsigned)cursor_unsigned(&table, 1);
	unsigned count_encoding = (unsigned)cursor_unsigned(&table, 1);
	uint64_t table_encoding = cursor_unsigned(&table, 1);

	read_value(&table, section_encoding);
	uint64_t low = 0, high = read_value(&table, count_encoding);

	if (version != 1 || table_encoding != (RELATIVE_TO_HEADER | FORMAT_SIGNED_32) ||
	    high > UINT32_MAX || !cursor_has(&table, high * ENTRY_BYTES))
		return EH_FRAME_DAMAGED;
	while (low < high) {
		uint64_t middle = (low + high) / 2;

		if (entry_field(header, table, middle, ENTRY_FUNCTION) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return EH_FRAME_NOT_COVERED;
	return read_fde(image, entry_at(image, entry_field(header, table, low - 1, ENTRY_FDE)),
			address, found);
}
