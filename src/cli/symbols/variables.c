#include "cli/symbols/variables.h"

#include <dwarf.h>
#include <string.h>

#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/symbols/demangle.h"

/* Damaged debug information may lead in a circle. */
enum { MAX_NESTING = 32 };

/* This keeps offsets in TLS apart from addresses. */
#define IN_TLS (UINT64_C(1) << 63)

struct data_symbol {
	uint64_t start, end;
	const char *name;
	Dwarf_Die die; /* zeroed without debug information */
};

struct variables {
	struct data_symbol *list; /* by address */
	size_t count;
};

static int compare_symbols(const void *left, const void *right)
{
	const struct data_symbol *a = left, *b = right;

	/* Of aliases, the plainest comes last, and so is found. */
	return a->start != b->start ? ORDER(a->start, b->start) :
				      ORDER(strspn(b->name, "_"), strspn(a->name, "_"));
}

static struct data_symbol *symbol_at(const struct variables *variables, uint64_t address)
{
	size_t above = array_first_above(variables->list, variables->count, start, address);

	return above && address < variables->list[above - 1].end ? &variables->list[above - 1] :
								   NULL;
}

static void add_definition(struct variables *variables, Dwarf_Die *die)
{
	Dwarf_Attribute location, operand;
	Dwarf_Op *steps;
	size_t count;

	if (dwarf_whatform(dwarf_attr(die, DW_AT_location, &location)) != DW_FORM_exprloc ||
	    dwarf_getlocation(&location, &steps, &count) != 0 || !count)
		return;
	Dwarf_Addr address = steps->number;

	if (count == 2 && (steps[1].atom == DW_OP_form_tls_address ||
			   steps[1].atom == DW_OP_GNU_push_tls_address))
		address |= IN_TLS;
	else if (count != 1 || (steps->atom != DW_OP_addr &&
				(steps->atom != DW_OP_addrx ||
				 dwarf_getlocation_attr(&location, steps, &operand) ||
				 dwarf_formaddr(&operand, &address))))
		return;
	struct data_symbol *symbol = symbol_at(variables, address);

	if (symbol && symbol->start == address)
		symbol->die = *die;
}

static void add_definitions_in(struct variables *variables, Dwarf_Die unit)
{
	Dwarf_Die path[MAX_NESTING];
	int depth = dwarf_child(&unit, path) == 0 ? 0 : -1;

	while (depth >= 0) {
		int tag = dwarf_tag(&path[depth]);
		bool is_scope = tag == DW_TAG_namespace || tag == DW_TAG_subprogram ||
				tag == DW_TAG_lexical_block;

		if (tag == DW_TAG_variable)
			add_definition(variables, &path[depth]);
		if (is_scope && depth + 1 < MAX_NESTING &&
		    dwarf_child(&path[depth], &path[depth + 1]) == 0) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
			depth--;
	}
}

struct variables *variables_index(Dwfl_Module *module, bool with_debug_information)
{
	struct variables *variables = cli_must(calloc(1, sizeof(*variables)));

	for (int i = 0, count = dwfl_module_getsymtab(module); i < count; i++) {
		GElf_Sym entry;
		GElf_Addr start;
		const char *name =
			dwfl_module_getsym_info(module, i, &entry, &start, NULL, NULL, NULL);

		if (!name || !*name || !entry.st_size || entry.st_shndx == SHN_UNDEF)
			continue;
		if (GELF_ST_TYPE(entry.st_info) == STT_TLS)
			start = entry.st_value | IN_TLS;
		else if (GELF_ST_TYPE(entry.st_info) != STT_OBJECT)
			continue;
		array_add(variables->list, variables->count,
			  (struct data_symbol){ start, start + entry.st_size, .name = name });
	}
	array_sort(variables->list, variables->count, sizeof(*variables->list), compare_symbols);
	Dwarf_Addr bias;
	Dwarf *dwarf = with_debug_information ? dwfl_module_getdwarf(module, &bias) : NULL;
	Dwarf_CU *unit = NULL;
	Dwarf_Die die, split;
	uint8_t type;

	while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, &split) == 0)
		add_definitions_in(variables, type == DW_UT_skeleton && split.cu ? split : die);
	return variables;
}

void variables_release(struct variables *variables)
{
	if (variables)
		free(variables->list);
	free(variables);
}

static struct data_type type_of(Dwarf_Die *die)
{
	struct data_type type;
	Dwarf_Attribute attribute;

	if (die->addr &&
	    dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type.die))
		return type;
	return (struct data_type){ 0 };
}

/* Looks through typedefs and qualifiers. Returns the tag, or 0 if the type is not known. */
static int peel(struct data_type type, Dwarf_Die *plain)
{
	return type_is_known(type) && dwarf_peel_type(&type.die, plain) == 0 ? dwarf_tag(plain) : 0;
}

uint64_t type_bytes(struct data_type type)
{
	Dwarf_Word bytes;

	return type_is_known(type) && dwarf_aggregate_size(&type.die, &bytes) == 0 ? bytes : 0;
}

/* A struct's last member may be an array without a length, which reaches to any offset. */
static bool find_member(Dwarf_Die *parent, uint64_t offset, Dwarf_Die *member, uint64_t *start)
{
	for (int status = dwarf_child(parent, member); status == 0;
	     status = dwarf_siblingof(member, member)) {
		Dwarf_Attribute attribute;
		Dwarf_Die plain;

		if ((dwarf_tag(member) != DW_TAG_member &&
		     dwarf_tag(member) != DW_TAG_inheritance) ||
		    dwarf_formudata(dwarf_attr(member, DW_AT_data_member_location, &attribute),
				    start) ||
		    offset < *start)
			continue;
		uint64_t bytes = type_bytes(type_of(member));

		if (offset - *start + sizeof(void *) <= bytes ||
		    (!bytes && peel(type_of(member), &plain) == DW_TAG_array_type))
			return true;
	}
	return false;
}

/* The standard libraries of C++ give their private members such names. */
static bool is_private_part(const char *name)
{
	return name && name[0] == '_' && (name[1] == '_' || (name[1] == 'M' && name[2] == '_'));
}

/* Rust's containers do not say what their buffers have in them. */
static bool is_generic_of_rust(Dwarf_Die *type)
{
	const char *name = dwarf_diename(type);
	Dwarf_Die unit;

	return name && strchr(name, '<') && dwarf_diecu(type, &unit, NULL, NULL) &&
	       dwarf_srclang(&unit) == DW_LANG_Rust;
}

struct descent {
	struct writer path;	/* of the members that a person would name */
	struct data_type named; /* the type of the last of those */
	uint64_t named_start;
	bool is_in_container;
	struct data_type target;
};

/* It ends at a union, since nothing says which of its members is in use. */
static void descend(struct descent *descent, struct data_type type, uint64_t offset,
		    bool names_elements)
{
	bool is_naming = true;
	uint64_t at = 0, start;
	Dwarf_Die plain, member;

	descent->named = type;
	for (int depth = 0; depth < MAX_NESTING; depth++) {
		int tag = peel(type, &plain);

		if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type) {
			descent->target = type_of(&plain);
			return;
		}
		uint64_t element_bytes = tag == DW_TAG_array_type ? type_bytes(type_of(&plain)) : 0;

		if (element_bytes) {
			type = type_of(&plain);
			at = offset - (offset - at) % element_bytes;
			is_naming &= names_elements;
			continue;
		}
		if ((tag != DW_TAG_structure_type && tag != DW_TAG_class_type) ||
		    is_generic_of_rust(&plain) ||
		    !find_member(&plain, offset - at, &member, &start))
			return;
		const char *name = dwarf_diename(&member);

		type = type_of(&member);
		at += start;
		descent->is_in_container |= is_private_part(name);
		if (!is_naming || descent->is_in_container || !name)
			continue;
		writer_format(&descent->path, descent->path.length ? ".%s" : "%s", name);
		descent->named = type;
		descent->named_start = at;
	}
}

/* gcc adds a number to the symbol of a function's static variable, and LTO adds a suffix. */
static char *name_of(const struct data_symbol *symbol)
{
	char *name = demangle_full(symbol->name);

	name[strcspn(name, strchr(name, ':') ? "" : ".")] = '\0';
	type_name_shorten(name);
	return name;
}

bool variables_find(struct variables *variables, uint64_t address, bool is_thread_local,
		    struct arena *arena, struct variable *found)
{
	struct data_symbol *symbol = symbol_at(variables, address | (is_thread_local ? IN_TLS : 0));

	if (!symbol)
		return false;
	uint64_t start = symbol->start & ~IN_TLS;
	struct descent descent = { .path = writer_growing(arena) };
	char *name = name_of(symbol);

	writer_text(&descent.path, name);
	free(name);
	descend(&descent, type_of(&symbol->die), address - start, false);
	*found = (struct variable){ .name = descent.path.text,
				    .start = start + descent.named_start,
				    .end = symbol->end & ~IN_TLS,
				    .whole_start = start,
				    .type = descent.named };
	if (type_bytes(found->type))
		found->end = found->start + type_bytes(found->type);
	if (symbol->die.addr && dwarf_decl_line(&symbol->die, &found->line) == 0)
		found->file = dwarf_decl_file(&symbol->die);
	return true;
}

struct pointer_member type_pointer_at(struct data_type type, uint64_t offset, struct arena *arena)
{
	struct descent descent = { .path = writer_growing(arena) };
	uint64_t bytes = type_bytes(type), start;
	Dwarf_Die plain, member;

	if (bytes && !(peel(type, &plain) && find_member(&plain, offset, &member, &start)))
		offset %= bytes;
	descend(&descent, type, offset, true);
	if (!descent.is_in_container)
		descent.named = (struct data_type){ 0 };
	return (struct pointer_member){ descent.path.length ? descent.path.text : NULL,
					descent.target, descent.named };
}

static void remove_text(char *start, const char *end)
{
	memmove(start, end, strlen(end) + 1);
}

/* Where the template arguments that are open at `at` end. */
static const char *end_of_arguments(const char *at)
{
	for (int depth = 0; *at && (depth || *at != '>'); at++)
		depth += (*at == '<') - (*at == '>');
	return at;
}

void type_name_shorten(char *name)
{
	static const char *const inline_parts[] = { "__cxx11::", "__1::", "[abi:cxx11]" };
	static const char *const defaults[] = { ", std::char_traits<", ", std::less<",
						", std::hash<", ", std::default_delete<",
						", std::allocator<" };
	static const char string[] = "basic_string<char>";
	char *at;

	for (size_t i = 0; i < ARRAY_LENGTH(inline_parts); i++)
		while ((at = strstr(name, inline_parts[i])))
			remove_text(at, at + strlen(inline_parts[i]));
	for (size_t i = 0; i < ARRAY_LENGTH(defaults); i++)
		while ((at = strstr(name, defaults[i])))
			remove_text(at, end_of_arguments(at));
	while ((at = strstr(name, string)))
		remove_text(mempcpy(at, "string", strlen("string")), at + strlen(string));
	while ((at = strstr(name, " >")))
		remove_text(at, at + 1);
}

/* A typedef's name is used only where the type has none, so that one type has one name. */
const char *type_name(struct data_type type, struct arena *arena)
{
	struct writer out = writer_growing(arena);
	const char *name = NULL;
	int stars = 0;

	for (int depth = 0; type_is_known(type) && depth < MAX_NESTING; depth++) {
		int tag = dwarf_tag(&type.die);

		if (tag == DW_TAG_pointer_type) {
			stars++;
			name = "void";
		} else if (dwarf_diename(&type.die)) {
			name = dwarf_diename(&type.die);
		}
		if (tag == DW_TAG_subroutine_type || tag == DW_TAG_enumeration_type)
			break;
		type = type_of(&type.die);
	}
	if (!name)
		return NULL;
	writer_format(&out, stars ? "%s " : "%s", name);
	writer_repeat(&out, '*', stars);
	type_name_shorten(out.text);
	return out.text;
}
