#include "preload/unwind/cfi.h"

/* The first three have an operand in the low six bits. */
enum instruction {
	ADVANCE_LOC = 0x40,
	OFFSET = 0x80,
	RESTORE = 0xc0,
	NOP = 0x00,
	ADVANCE_LOC1 = 0x02,
	ADVANCE_LOC2 = 0x03,
	ADVANCE_LOC4 = 0x04,
	OFFSET_EXTENDED = 0x05,
	RESTORE_EXTENDED = 0x06,
	UNDEFINED = 0x07,
	SAME_VALUE = 0x08,
	REGISTER = 0x09,
	REMEMBER_STATE = 0x0a,
	RESTORE_STATE = 0x0b,
	DEF_CFA = 0x0c,
	DEF_CFA_REGISTER = 0x0d,
	DEF_CFA_OFFSET = 0x0e,
	DEF_CFA_EXPRESSION = 0x0f,
	EXPRESSION = 0x10,
	OFFSET_EXTENDED_SF = 0x11,
	DEF_CFA_SF = 0x12,
	DEF_CFA_OFFSET_SF = 0x13,
	VAL_OFFSET = 0x14,
	VAL_OFFSET_SF = 0x15,
	VAL_EXPRESSION = 0x16,
	NEGATE_RA_STATE_WITH_PC = 0x2c,
	NEGATE_RA_STATE = 0x2d,
	GNU_ARGS_SIZE = 0x2e,
};

enum { OPERAND_MASK = 0x3f, OP_DEREF = 0x06, OP_BREG0 = 0x70, OP_BREG_RIP = OP_BREG0 + 16 };

/* Further values of cfa_base and of saved_in, which no rule has. */
enum { CFA_ELSEWHERE = CFA_BX + 1, SAVED_UNDEFINED = SAVED_NOWHERE + 1 };

/* Compilers nest two deep at most. */
enum { MAX_REMEMBERED = 4 };

struct saved {
	int32_t in;
	int32_t offset;
};

struct row_of_table {
	int32_t cfa_base;
	int32_t cfa_offset;
	struct saved return_address, fp;
};

struct machine {
	const struct frame_description *description;
	uintptr_t location, wanted;
	struct row_of_table now, initial, remembered[MAX_REMEMBERED];
	unsigned remembered_count, followed;
};

/* An offset that is out of range becomes one that no rule can hold. */
static int32_t narrow(int64_t offset)
{
	return offset == (int32_t)offset ? (int32_t)offset : INT32_MAX;
}

static void save(struct machine *machine, uint64_t number, int in, int64_t offset)
{
	if (number == machine->description->return_register)
		machine->now.return_address = (struct saved){ in, narrow(offset) };
	else if (number == machine->followed)
		machine->now.fp = (struct saved){ in, narrow(offset) };
}

static void restore(struct machine *machine, uint64_t number)
{
	struct saved initial =
		number == machine->followed ? machine->initial.fp : machine->initial.return_address;

	save(machine, number, initial.in, initial.offset);
}

static int base_of(uint64_t number)
{
	if (number == DWARF_BX)
		return CFA_BX;
	return number == DWARF_SP ? CFA_SP : number == DWARF_FP ? CFA_FP : CFA_ELSEWHERE;
}

/* Of all expressions, two are common: gcc's for a realigned stack, and the linker's for the PLT. */
static void define_cfa_by_expression(struct machine *machine, struct cursor expression)
{
	enum { PLT_ENTRY_BYTES = 16, OP_LIT0 = 0x30 };
	uint64_t first = cursor_unsigned(&expression, 1);
	int64_t offset = cursor_sleb(&expression);
	uint64_t second = cursor_unsigned(&expression, 1);

	machine->now.cfa_base = CFA_ELSEWHERE;
	if (first == OP_BREG0 + DWARF_FP && second == OP_DEREF && expression.at == expression.end) {
		machine->now.cfa_base = CFA_AT_FP;
	} else if (first == OP_BREG0 + DWARF_SP && second == OP_BREG_RIP) {
		/* This is sp + offset + (pc % 16 >= N ? 8 : 0), since each entry pushes a word. */
		cursor_part(&expression, 3);
		if (machine->wanted % PLT_ENTRY_BYTES >= cursor_unsigned(&expression, 1) - OP_LIT0)
			offset += 8;
		machine->now.cfa_base = CFA_SP;
	}
	machine->now.cfa_offset = narrow(offset);
}

static void save_by_expression(struct machine *machine, uint64_t number, struct cursor expression)
{
	bool is_at_fp = cursor_unsigned(&expression, 1) == OP_BREG0 + DWARF_FP;
	int64_t offset = cursor_sleb(&expression);

	save(machine, number,
	     is_at_fp && expression.at == expression.end ? SAVED_AT_FP : SAVED_NOWHERE, offset);
}

/* The instructions whose first operand is a register. Returns false for any other. */
static bool run_on_register(struct machine *machine, unsigned code, struct cursor *program)
{
	int64_t unit = machine->description->data_unit;
	uint64_t number = cursor_uleb(program);

	switch (code) {
	case OFFSET_EXTENDED:
	case OFFSET_EXTENDED_SF:
		save(machine, number, SAVED_AT_CFA,
		     (int64_t)cursor_leb(program, code == OFFSET_EXTENDED_SF) * unit);
		return true;
	case RESTORE_EXTENDED:
		restore(machine, number);
		return true;
	case UNDEFINED:
	case SAME_VALUE:
		save(machine, number, code == UNDEFINED ? SAVED_UNDEFINED : SAVED_IN_REGISTER, 0);
		return true;
	case REGISTER:
	case VAL_OFFSET:
	case VAL_OFFSET_SF:
		cursor_uleb(program);
		save(machine, number, SAVED_NOWHERE, 0);
		return true;
	case EXPRESSION:
		save_by_expression(machine, number, cursor_part(program, cursor_uleb(program)));
		return true;
	case VAL_EXPRESSION:
		cursor_part(program, cursor_uleb(program));
		save(machine, number, SAVED_NOWHERE, 0);
		return true;
	case DEF_CFA:
	case DEF_CFA_SF:
		machine->now.cfa_offset = narrow(code == DEF_CFA ? (int64_t)cursor_uleb(program) :
								   cursor_sleb(program) * unit);
		machine->now.cfa_base = base_of(number);
		return true;
	case DEF_CFA_REGISTER:
		machine->now.cfa_base = base_of(number);
		return true;
	default:
		return false;
	}
}

/* Runs one instruction. Returns false if it is unknown or impossible. */
static bool run_one(struct machine *machine, struct cursor *program)
{
	const struct frame_description *description = machine->description;
	unsigned byte = (unsigned)cursor_unsigned(program, 1), operand = byte & OPERAND_MASK;

	switch (byte > OPERAND_MASK ? byte - operand : byte) {
	case ADVANCE_LOC:
		machine->location += operand * description->code_unit;
		return true;
	case ADVANCE_LOC1:
	case ADVANCE_LOC2:
	case ADVANCE_LOC4:
		machine->location += cursor_unsigned(program, 1U << (byte - ADVANCE_LOC1)) *
				     description->code_unit;
		return true;
	case OFFSET:
		save(machine, operand, SAVED_AT_CFA,
		     (int64_t)cursor_uleb(program) * description->data_unit);
		return true;
	case RESTORE:
		restore(machine, operand);
		return true;
	case REMEMBER_STATE:
		if (machine->remembered_count == MAX_REMEMBERED)
			return false;
		machine->remembered[machine->remembered_count++] = machine->now;
		return true;
	case RESTORE_STATE:
		if (!machine->remembered_count)
			return false;
		machine->now = machine->remembered[--machine->remembered_count];
		return true;
	case DEF_CFA_OFFSET:
		machine->now.cfa_offset = narrow((int64_t)cursor_uleb(program));
		return true;
	case DEF_CFA_OFFSET_SF:
		machine->now.cfa_offset = narrow(cursor_sleb(program) * description->data_unit);
		return true;
	case DEF_CFA_EXPRESSION:
		define_cfa_by_expression(machine, cursor_part(program, cursor_uleb(program)));
		return true;
	case GNU_ARGS_SIZE:
		cursor_uleb(program);
		return true;
	case NOP:
	case NEGATE_RA_STATE_WITH_PC:
	case NEGATE_RA_STATE: /* the walk strips the signature from every return address */
		return true;
	default:
		return run_on_register(machine, byte, program);
	}
}

static bool run(struct machine *machine, struct cursor program)
{
	while (program.at < program.end && machine->location <= machine->wanted)
		if (!run_one(machine, &program) || program.failed)
			return false;
	return true;
}

/* AArch64 saves its registers at the bottom of a frame, which can be far from the CFA. */
static void rebase_if_far(const struct row_of_table *row, struct saved *saved)
{
	const int farthest = -(int)(sizeof(uintptr_t) << (SAVED_OFFSET_BITS - 1));

	if (saved->in == SAVED_AT_CFA && saved->offset < farthest && row->cfa_base <= CFA_FP)
		*saved = (struct saved){ row->cfa_base == CFA_SP ? SAVED_AT_SP : SAVED_AT_FP,
					 narrow((int64_t)row->cfa_offset + saved->offset) };
}

static struct rule rule_of(struct row_of_table *row)
{
	const int word = sizeof(uintptr_t);

	rebase_if_far(row, &row->return_address);
	rebase_if_far(row, &row->fp);
	struct rule rule = {
		.kind = RULE_CALL,
		.cfa_base = row->cfa_base,
		.cfa_offset = row->cfa_offset,
		.return_in = row->return_address.in,
		.return_words = row->return_address.offset / word,
		.fp_in = row->fp.in,
		.fp_words = row->fp.offset / word,
	};

	if (row->return_address.in == SAVED_UNDEFINED)
		return (struct rule){ .kind = RULE_FIRST_FRAME };
	if (row->fp.in == SAVED_UNDEFINED || rule.fp_words * word != row->fp.offset)
		rule.fp_in = SAVED_NOWHERE;
	if (row->cfa_base == CFA_ELSEWHERE || rule.cfa_offset != row->cfa_offset ||
	    rule.return_in == SAVED_NOWHERE ||
	    rule.return_words * word != row->return_address.offset)
		return (struct rule){ .kind = RULE_UNUSABLE };
	return rule;
}

struct rule cfi_rule_at(const struct image *image, uintptr_t address, unsigned followed)
{
	struct frame_description description;
	enum eh_frame_result result = eh_frame_find(image, address, &description);

	if (result != EH_FRAME_FOUND)
		return (struct rule){ .kind = result == EH_FRAME_DAMAGED ? RULE_UNUSABLE :
									   RULE_NO_TABLE };
	if (description.is_signal_frame)
		return (struct rule){ .kind = RULE_SIGNAL_FRAME };
	struct machine machine = { .description = &description,
				   .location = description.function_start,
				   .wanted = address,
				   .followed = followed,
				   .now.cfa_base = CFA_ELSEWHERE };
	bool is_valid = run(&machine, description.common_program);

	machine.initial = machine.now;
	if (!is_valid || !run(&machine, description.program))
		return (struct rule){ .kind = RULE_UNUSABLE };
	return rule_of(&machine.now);
}
