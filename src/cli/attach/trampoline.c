#include "cli/attach/trampoline.h"

#include <stddef.h>
#include <string.h>

/* Instructions are appended to `bytes`, which will lie at `address`. */
struct assembly {
	uint8_t *bytes;
	uint64_t address;
	size_t length;
};

static void emit(struct assembly *out, const void *bytes, size_t length)
{
	memcpy(out->bytes + out->length, bytes, length);
	out->length += length;
}

static void emit_word(struct assembly *out, uint32_t word)
{
	emit(out, &word, sizeof(word));
}

static uint64_t here(const struct assembly *out)
{
	return out->address + out->length;
}

#define FIELD_OF(dispatch, field) ((dispatch)->address + offsetof(struct detour_code, field))

#ifdef __x86_64__

#include <capstone.h>

/* For an instruction that ends in the distance to its target. */
static void emit_relative(struct assembly *out, const char *opcode, uint64_t target)
{
	emit(out, opcode, strlen(opcode));
	emit_word(out, target - (here(out) + sizeof(uint32_t)));
}

static void emit_jump(struct assembly *out, uint64_t target)
{
	emit_relative(out, "\xe9", target);
}

/*
 * Returns where the patch jumps to. r11 is free at any function's entry. The module's own calls are
 * direct ones: after an indirect call, the caller is a callback that has jumped here.
 */
static uint64_t emit_dispatch(struct assembly *out, const struct detour *detour)
{
	emit(out, "\x4c\x8b\x1c\x24", 4);				      /* mov (%rsp), %r11 */
	emit_relative(out, "\x4c\x2b\x1d", FIELD_OF(out, own_callers_start)); /* sub */
	emit_relative(out, "\x4c\x3b\x1d", FIELD_OF(out, own_callers_bytes)); /* cmp */
	emit(out, "\x73\x0f", 2);				   /* jae past the next three */
	emit(out, "\x4c\x8b\x1c\x24", 4);			   /* mov (%rsp), %r11 */
	emit(out, "\x41\x80\x7b\xfb\xe8", 5);			   /* cmpb $0xe8, -5(%r11) */
	emit_relative(out, "\x0f\x84", FIELD_OF(out, trampoline)); /* je */
	uint64_t start = detour->own_callers_bytes ? out->address : here(out);

	emit_relative(out, "\xff\x25", FIELD_OF(out, hook)); /* jmp * */
	return start;
}

/* The target of a direct jump or call, or 0. */
static uint64_t target_of(csh decoder, const cs_insn *instruction)
{
	return cs_insn_group(decoder, instruction, CS_GRP_BRANCH_RELATIVE) ?
		       (uint64_t)instruction->detail->x86.operands[0].imm :
		       0;
}

/* A call becomes a jump that returns to the function itself, which has an unwind table. */
static bool move(csh decoder, const cs_insn *instruction, struct assembly *out)
{
	enum {
		MODRM_MODE = 0xc7,
		MODRM_BY_RIP = 5,
		MODRM_CALL_TO_JUMP = 0x30,
		LONGEST_CALL_BYTES = 7
	};
	const cs_x86 *details = &instruction->detail->x86;
	uint64_t target = target_of(decoder, instruction);
	uint8_t opcode = details->opcode[details->opcode[0] == 0x0f];
	size_t modrm = details->encoding.modrm_offset;
	bool is_by_rip = modrm && (instruction->bytes[modrm] & MODRM_MODE) == MODRM_BY_RIP;
	bool is_call = instruction->id == X86_INS_CALL;

	if (cs_insn_group(decoder, instruction, CS_GRP_INT) ||
	    (is_call && ((!target && !is_by_rip) || instruction->size > LONGEST_CALL_BYTES)))
		return false;
	if (is_call) {
		emit(out, "\x68", 1); /* push */
		emit_word(out, instruction->address + instruction->size);
		emit(out, "\xc7\x44\x24\x04", 4); /* movl to 4(%rsp) */
		emit_word(out, (instruction->address + instruction->size) >> 32);
	}
	if (target && (is_call || instruction->id == X86_INS_JMP)) {
		emit_jump(out, target);
	} else if (target) {
		emit_relative(out, (char[]){ 0x0f, (char)(0x80 | (opcode & 0xf)), 0 }, target);
		/* loop and jrcxz have no long form. */
		return opcode < 0x90;
	} else {
		uint8_t *copy = out->bytes + out->length;
		uint32_t distance = details->disp + instruction->address - here(out);

		emit(out, instruction->bytes, instruction->size);
		if (is_by_rip)
			memcpy(copy + modrm + 1, &distance, sizeof(distance));
		if (is_call)
			copy[modrm] ^= MODRM_CALL_TO_JUMP;
	}
	return true;
}

static csh open_decoder(void)
{
	static csh decoder;

	if (!decoder && cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) == CS_ERR_OK)
		cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
	return decoder;
}

/*
 * The patch must cover only the function and the padding after it, and no branch may lead into it.
 * This looks as far as short branches reach.
 */
static bool move_prologue(struct detour *detour, const uint8_t *prologue, struct assembly *out)
{
	csh decoder = open_decoder();
	cs_insn *instruction = cs_malloc(decoder);
	uint64_t next = detour->site, moved_end = next, end = detour->entry + detour->bytes;
	size_t rest = PROLOGUE_BYTES - (detour->site - detour->entry);
	bool is_well = instruction;

	while (is_well && (next < end || next < detour->site + PATCH_BYTES) &&
	       cs_disasm_iter(decoder, &prologue, &rest, &next, instruction)) {
		size_t offset = instruction->address - detour->site;

		is_well = target_of(decoder, instruction) - detour->site - 1 >= PATCH_BYTES - 1;
		if (offset >= PATCH_BYTES)
			continue;
		moved_end = next;
		if (instruction->address >= end) {
			is_well &=
				instruction->id == X86_INS_NOP || instruction->id == X86_INS_INT3;
			continue;
		}
		detour->moved[offset] = offset ? out->length : 0;
		is_well &= move(decoder, instruction, out);
	}
	cs_free(instruction, 1);
	emit_jump(out, moved_end);
	return is_well && moved_end >= detour->site + PATCH_BYTES;
}

/* An indirect call must land on endbr64, so the patch comes after that. */
static size_t landing_bytes(const uint8_t *prologue)
{
	return memcmp(prologue, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
}

#else

/* These are paciasp and pacibsp. */
static bool signs_return_address(uint32_t word)
{
	return (word & ~0x40u) == 0xd503233f;
}

static uint32_t word_of(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* The distance to the target, in words, goes into so many bits from `shift` on. */
static void emit_relative(struct assembly *out, uint32_t opcode, int shift, int bits,
			  uint64_t target)
{
	emit_word(out, opcode | ((uint32_t)(target - here(out)) / 4 & ((1u << bits) - 1)) << shift);
}

static void emit_jump(struct assembly *out, uint64_t target)
{
	emit_relative(out, 0x14000000, 0, 26, target);
}

/* As on x86-64. x16 and x17 are free at any function's entry. */
static uint64_t emit_dispatch(struct assembly *out, const struct detour *detour)
{
	uint32_t landing = word_of(out->bytes + offsetof(struct detour_code, trampoline));

	if (signs_return_address(landing))
		emit_word(out, landing | 0x80); /* autiasp or autibsp */
	emit_relative(out, 0x58000010, 5, 19, FIELD_OF(out, own_callers_start)); /* ldr x16 */
	emit_relative(out, 0x58000011, 5, 19, FIELD_OF(out, own_callers_bytes)); /* ldr x17 */
	emit_word(out, 0xcb1003d0);			       /* sub x16, x30, x16 */
	emit_word(out, 0xeb11021f);			       /* cmp x16, x17 */
	emit_relative(out, 0x54000002, 5, 19, here(out) + 20); /* b.hs past the next four */
	emit_word(out, 0xb85fc3d0);			       /* ldur w16, [x30, -4] */
	emit_word(out, 0x531a7e10);			       /* lsr w16, w16, 26 */
	emit_word(out, 0x7100961f);			       /* cmp w16, the opcode of bl */
	emit_relative(out, 0x54000000, 5, 19, FIELD_OF(out, trampoline)); /* b.eq */
	emit_relative(out, 0x58000010, 5, 19, FIELD_OF(out, hook));	  /* ldr x16 */
	emit_word(out, 0xd61f0200);					  /* br x16 */
	(void)detour;
	return out->address;
}

static int64_t signed_field(uint32_t word, int shift, int bits)
{
	return (int32_t)(word << (32 - shift - bits)) >> (32 - bits);
}

static bool move_prologue(struct detour *detour, const uint8_t *prologue, struct assembly *out)
{
	uint32_t word = word_of(prologue);
	uint64_t site = detour->site;
	bool is_tbz = (word & 0x7e000000) == 0x36000000;

	if ((word & 0xfc000000) == 0x14000000) { /* b */
		emit_jump(out, site + 4 * signed_field(word, 0, 26));
	} else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
		uint32_t pages = signed_field(word, 5, 19) * 4 + (word >> 29 & 3) + (site >> 12) -
				 (here(out) >> 12);

		emit_word(out,
			  (word & 0x9f00001f) | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5);
	} else if (is_tbz || (word & 0x7e000000) == 0x34000000) { /* or cbz */
		int bits = is_tbz ? 14 : 19;

		emit_relative(out, word & ~(((1u << bits) - 1) << 5), 5, bits, here(out) + 8);
		emit_jump(out, site + 4);
		emit_jump(out, site + 4 * signed_field(word, 5, bits));
	} else {
		emit_word(out, word);
		/* These are adr, a load of a literal, and any other branch or trap. */
		if ((word & 0x9f000000) == 0x10000000 || (word & 0x3b000000) == 0x18000000 ||
		    ((word & 0x1c000000) == 0x14000000 && word >> 24 != 0xd5))
			return false;
	}
	emit_jump(out, site + 4);
	return site < detour->entry + detour->bytes;
}

/* An indirect call must land on bti or paciasp, so the patch comes after that. */
static size_t landing_bytes(const uint8_t *prologue)
{
	return signs_return_address(word_of(prologue)) ||
			       (word_of(prologue) & ~0xc0u) == 0xd503241f ?
		       4 :
		       0;
}

#endif

bool trampoline_make(struct detour *detour, const uint8_t prologue[PROLOGUE_BYTES],
		     uint64_t address, struct detour_code *code)
{
	size_t landing = landing_bytes(prologue);

	*code = (struct detour_code){ .hook = detour->hook,
				      .own_callers_start = detour->own_callers_start,
				      .own_callers_bytes = detour->own_callers_bytes,
				      .magic = DETOUR_MAGIC };
	detour->site = detour->entry + landing;
	detour->trampoline = address + offsetof(struct detour_code, trampoline);
	memcpy(detour->original, prologue + landing, WRITTEN_BYTES);
	struct assembly trampoline = { code->trampoline, detour->trampoline, 0 };

	emit(&trampoline, prologue, landing);
	emit_jump(&(struct assembly){ detour->patch, detour->site, 0 },
		  emit_dispatch(&(struct assembly){ (uint8_t *)code, address, 0 }, detour));
	return move_prologue(detour, prologue + landing, &trampoline);
}
