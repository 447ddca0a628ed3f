#include "cli/symbols/second_mapping.h"

#include <string.h>

#include "cli/common/array.h"

struct code_mapping {
	uint64_t start, end, file_offset;
	const struct module_row *module;
};

/* A path that two builds have had does not tell which of them is mapped. */
static const struct module_row *only_module_at(const struct snapshot *snapshot, const char *path)
{
	const struct module_row *modules = snapshot->tables[TABLE_MODULES].rows, *found = NULL;

	for (size_t i = 0; i < snapshot->tables[TABLE_MODULES].count; i++) {
		if (strcmp(modules[i].module, path) != 0)
			continue;
		if (found)
			return NULL;
		found = &modules[i];
	}
	return found;
}

void second_mappings_read(struct second_mappings *mappings, struct snapshot *snapshot,
			  int64_t running_pid)
{
	char path[64], *line = NULL;
	size_t capacity = 0;

	snprintf(path, sizeof(path), "/proc/%ld/maps", running_pid);
	FILE *in = fopen(path, "re");

	while (in && getline(&line, &capacity, in) > 0) {
		struct code_mapping mapping;
		int path_at = 0;

		line[strcspn(line, "\n")] = '\0';
		if (sscanf(line, "%lx-%lx r-x%*c %lx %*s %*s %n", &mapping.start, &mapping.end,
			   &mapping.file_offset, &path_at) != 3 ||
		    !(mapping.module = only_module_at(snapshot, line + path_at)))
			continue;
		mappings->list = array_grow(mappings->list, mappings->count, sizeof(mapping));
		mappings->list[mappings->count++] = mapping;
	}
	free(line);
	mappings->list = array_move(mappings->list, mappings->count, sizeof(*mappings->list),
				    &snapshot->arena);
	if (in)
		fclose(in);
}

const struct module_row *second_mappings_find(const struct second_mappings *mappings,
					      uint64_t address, uint64_t *file_offset)
{
	for (size_t i = 0; i < mappings->count; i++) {
		const struct code_mapping *mapping = &mappings->list[i];

		if (address >= mapping->start && address < mapping->end) {
			*file_offset = address - mapping->start + mapping->file_offset;
			return mapping->module;
		}
	}
	return NULL;
}
