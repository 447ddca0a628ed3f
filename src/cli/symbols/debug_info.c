/*
 * libdw's own look-ups by address will not do. One scans the whole symbol table each time, and
 * settles for a label nearby; the other needs .debug_aranges, which clang does not write.
 */
#include "cli/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

#include "base/writer.h"
#include "cli/common/array.h"
#include "report/user_frame.h"

struct span_list {
	struct span *spans;
	size_t count;
};

/* The addresses from start to just before end. */
struct span {
	uint64_t start, end;
	union {
		const char *symbol;
		Dwarf_Die function;
		size_t unit;
	};
};

/*
 * Most of a unit describes types, so it is searched no deeper than it must be. gcc has nearly all
 * its code at the top, and clang in the namespaces.
 */
enum search_depth { NOT_SEARCHED, TOP_LEVEL, NAMESPACES, EVERYWHERE };

struct unit {
	Dwarf_Die die;
	enum search_depth depth;
	bool lacks_split; /* its functions are described in a file that was not found */
	struct span_list functions;
};

struct symbols {
	struct span_list table;
	struct span_list unit_spans;
	struct unit *units;
	size_t unit_count;
	Dwarf_Addr dwarf_bias;
	const char *fault; /* why there is no debug information, though there should be */
	struct arena qualified_names;
};

static void add_spans_of(struct span_list *list, Dwarf_Die *die, struct span span)
{
	Dwarf_Addr base;

	/* The linker moves code that it discarded to address 0 or 1. */
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &span.start, &span.end)) > 0;)
		if (span.start > 1 && span.start < span.end)
			array_add(list->spans, list->count, span);
}

static int compare_starts(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return ORDER(a->start, b->start);
}

/* Of aliases, the plainest comes last, and so is found: strdup rather than __GI___strdup. */
static int compare_symbols(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	if (a->start != b->start)
		return compare_starts(a, b);
	int order = ORDER(strspn(b->symbol, "_"), strspn(a->symbol, "_"));

	if (!order)
		order = ORDER(strcspn(b->symbol, "@"), strcspn(a->symbol, "@"));
	return order ? order : strcmp(b->symbol, a->symbol);
}

static struct span *span_at(const struct span_list *list, uint64_t address)
{
	size_t above = array_first_above(list->spans, list->count, start, address);

	return above && address < list->spans[above - 1].end ? &list->spans[above - 1] : NULL;
}

static void index_table(struct span_list *table, Dwfl_Module *module)
{
	for (int i = 0, count = dwfl_module_getsymtab(module); i < count; i++) {
		GElf_Sym entry;
		GElf_Addr start;
		const char *name =
			dwfl_module_getsym_info(module, i, &entry, &start, NULL, NULL, NULL);

		if (name && *name && GELF_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_size &&
		    entry.st_shndx != SHN_UNDEF)
			array_add(table->spans, table->count,
				  (struct span){ start, start + entry.st_size, .symbol = name });
	}
	array_sort(table->spans, table->count, sizeof(struct span), compare_symbols);
}

Elf_Scn *debug_info_section(Elf *elf, const char *name)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) != 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *own = gelf_getshdr(section, &header) ?
					  elf_strptr(elf, names, header.sh_name) :
					  NULL;

		if (own && header.sh_type != SHT_NOBITS && !strcmp(own, name))
			return section;
	}
	return NULL;
}

int debug_info_find_none(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
			 const char *path, const char *link, GElf_Word crc, char **found_path)
{
	(void)module, (void)context, (void)name, (void)base;
	(void)path, (void)link, (void)crc, (void)found_path;
	return -1;
}

/* libdw takes whatever file is at the link's path, and another build's gives the wrong names. */
static bool lacks_shared_part(Dwarf *dwarf)
{
	const void *wanted, *own;
	const char *path;
	ssize_t length = dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &wanted);
	Dwarf *shared = length > 0 ? dwarf_getalt(dwarf) : NULL;

	return length && (!shared || dwelf_elf_gnu_build_id(dwarf_getelf(shared), &own) != length ||
			  memcmp(own, wanted, length) != 0);
}

const char *symbols_fault(const struct symbols *symbols)
{
	return symbols->fault ?
		       symbols->fault :
		       "its .dwo files are not where they were built, so inlined calls are "
		       "charged to their callers (a .dwp needs elfutils 0.191)";
}

struct symbols *symbols_index(Dwfl_Module *module, const bool *has_debug_info)
{
	struct symbols *symbols = cli_must(calloc(1, sizeof(*symbols)));
	Dwarf *dwarf = dwfl_module_getdwarf(module, &symbols->dwarf_bias);
	struct span_list *spans = &symbols->unit_spans;
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	if (!dwarf && *has_debug_info)
		symbols->fault = "its debug information cannot be read";
	else if (dwarf && lacks_shared_part(dwarf))
		symbols->fault = "the file that its .gnu_debugaltlink names is missing, or is of "
				 "another build";
	index_table(&symbols->table, module);
	while (dwarf && !symbols->fault &&
	       dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
		add_spans_of(spans, &die, (struct span){ .unit = symbols->unit_count });
		array_add(symbols->units, symbols->unit_count, (struct unit){ .die = die });
	}
	array_sort(spans->spans, spans->count, sizeof(struct span), compare_starts);
	return symbols;
}

void symbols_release(struct symbols *symbols)
{
	for (size_t i = 0; i < symbols->unit_count; i++)
		free(symbols->units[i].functions.spans);
	arena_release(&symbols->qualified_names);
	free(symbols->units);
	free(symbols->unit_spans.spans);
	free(symbols->table.spans);
	free(symbols);
}

static int add_function(Dwarf_Die *function, void *list)
{
	add_spans_of(list, function, (struct span){ .function = *function });
	return DWARF_CB_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): the levels bound it. */
static void add_functions_in(Dwarf_Die *scope, struct span_list *list, int namespace_levels)
{
	Dwarf_Die die;

	for (int status = dwarf_child(scope, &die); status == 0;
	     status = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			add_function(&die, list);
		else if (tag == DW_TAG_namespace && namespace_levels)
			add_functions_in(&die, list, namespace_levels - 1);
	}
}

/* With -gsplit-dwarf, the functions are described in a .dwo file. */
static void enter_split_unit(struct unit *unit)
{
	uint8_t type;
	Dwarf_Die split;

	if (dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) != 0 ||
	    type != DW_UT_skeleton)
		return;
	unit->lacks_split = !split.cu;
	if (split.cu)
		unit->die = split;
}

static struct span *function_at(struct unit *unit, uint64_t address)
{
	enum { MOST_NAMESPACE_LEVELS = 16 };
	struct span_list *functions = &unit->functions;

	if (unit->depth == NOT_SEARCHED)
		enter_split_unit(unit);
	while (!span_at(functions, address) && unit->depth < EVERYWHERE) {
		functions->count = 0;
		if (++unit->depth == EVERYWHERE)
			dwarf_getfuncs(&unit->die, add_function, functions, 0);
		else
			add_functions_in(&unit->die, functions,
					 unit->depth == NAMESPACES ? MOST_NAMESPACE_LEVELS : 0);
		array_sort(functions->spans, functions->count, sizeof(struct span), compare_starts);
	}
	return span_at(functions, address);
}

/* Lists the function at the address, and then what was inlined there, outermost first. */
static size_t find_scopes(struct unit *unit, uint64_t address, Dwarf_Die scopes[MAX_INLINED])
{
	struct span *span = function_at(unit, address);
	size_t count = 0;
	Dwarf_Die die;

	if (!span)
		return 0;
	scopes[count++] = span->function;
	for (int status = dwarf_child(&span->function, &die); status == 0;) {
		if (dwarf_haspc(&die, address) <= 0) {
			status = dwarf_siblingof(&die, &die);
			continue;
		}
		/* Past the limit, the innermost takes the last place: the line is in it. */
		if (dwarf_tag(&die) == DW_TAG_inlined_subroutine)
			scopes[count < MAX_INLINED ? count++ : count - 1] = die;
		status = dwarf_child(&die, &die);
	}
	return count;
}

static Dwarf_Die declaration_of(Dwarf_Die function)
{
	enum { MAX_REFERENCES = 8 };
	Dwarf_Attribute reference;
	Dwarf_Die next;

	for (int i = 0; i < MAX_REFERENCES; i++, function = next)
		if ((!dwarf_attr(&function, DW_AT_abstract_origin, &reference) &&
		     !dwarf_attr(&function, DW_AT_specification, &reference)) ||
		    !dwarf_formref_die(&reference, &next))
			break;
	return function;
}

/* An entry has no link to its parent, but lies between that and the parent's next sibling. */
static bool enter_child_towards(Dwarf_Die *scope, Dwarf_Off offset)
{
	Dwarf_Die next;

	if (dwarf_child(scope, scope) != 0)
		return false;
	while (dwarf_siblingof(scope, &next) == 0 && dwarf_dieoffset(&next) <= offset)
		*scope = next;
	return dwarf_dieoffset(scope) < offset;
}

/* gcc records no linkage name for a lambda, nor for a template whose argument is a local type. */
static const char *qualified_name(struct symbols *symbols, Dwarf_Die *function, const char *name)
{
	Dwarf_Die declaration = declaration_of(*function), scope;
	char text[2048];
	struct writer out = writer_fixed(text, sizeof(text));

	if (!dwarf_diecu(&declaration, &scope, NULL, NULL))
		return name;
	while (enter_child_towards(&scope, dwarf_dieoffset(&declaration))) {
		const char *part = dwarf_diename(&scope);

		if (dwarf_tag(&scope) == DW_TAG_lexical_block)
			continue;
		if (!part && dwarf_tag(&scope) == DW_TAG_namespace)
			part = "(anonymous namespace)";
		else if (!part)
			part = strstr(name, "operator()") ? "{lambda}" : "{unnamed}";
		writer_format(&out, "%s::", part);
	}
	writer_text(&out, name);
	return out.cut ? name : arena_text(&symbols->qualified_names, text);
}

static bool is_c(struct unit *unit)
{
	int language = dwarf_srclang(&unit->die);

	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
	       language == DW_LANG_C11;
}

static const char *symbol_of(struct symbols *symbols, struct unit *unit, Dwarf_Die *function)
{
	const char *name = dwarf_diename(function);
	Dwarf_Attribute attribute;

	if (dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute) ||
	    dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute))
		return dwarf_formstring(&attribute);
	return !name || is_c(unit) ? name : qualified_name(symbols, function, name);
}

static struct frame call_of(Dwarf_Die *inlined, struct unit *unit)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) != 0 ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0 ||
	    dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
		return (struct frame){ 0 };
	return (struct frame){ .file = dwarf_filesrc(files, file, NULL, NULL), .line = (int)line };
}

static size_t find_in_unit(struct symbols *symbols, struct unit *unit, uint64_t address,
			   struct frame places[MAX_INLINED])
{
	Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
	Dwarf_Die scopes[MAX_INLINED];
	size_t count = find_scopes(unit, address, scopes);

	if (line && dwarf_lineno(line, &places[0].line) == 0)
		places[0].file = dwarf_linesrc(line, NULL, NULL);
	for (size_t i = 0; i < count; i++) {
		if (i)
			places[i] = call_of(&scopes[count - i], unit);
		places[i].symbol = symbol_of(symbols, unit, &scopes[count - 1 - i]);
	}
	places[0].lacks_file = unit->lacks_split;
	places[0].directory =
		dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &(Dwarf_Attribute){ 0 }));
	/* The line is of some inlined function, and must not make the real one look like library
	 * code. */
	if (!count && frame_role_of(places) == ROLE_LIBRARY)
		places[0].file = NULL;
	return count ? count : 1;
}

size_t symbols_find(struct symbols *symbols, uint64_t address, struct frame places[MAX_INLINED])
{
	const struct span *entry = span_at(&symbols->table, address);
	const struct span *span = span_at(&symbols->unit_spans, address - symbols->dwarf_bias);
	size_t count = 1;

	places[0] = (struct frame){ .lacks_file = symbols->fault };
	if (span)
		count = find_in_unit(symbols, &symbols->units[span->unit],
				     address - symbols->dwarf_bias, places);
	/* The table has the full name even of a static C++ function. */
	if (entry)
		places[count - 1].symbol = entry->symbol;
	return count;
}
