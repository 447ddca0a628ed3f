#include "cli/profile/pprof.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#include "base/writer.h"
#include "cli/common/cli.h"

/* The field numbers of profile.proto. An id is an index plus one. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME_NS = 9,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_DEFAULT_TYPE = 14,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_END, MAPPING_OFFSET, MAPPING_FILE, MAPPING_BUILD_ID };
enum { MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINED };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYMBOL, FUNCTION_FILE };

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };

/* The frames of one address from `frame` on. A stack's leaf may have left out some before it. */
struct location {
	const struct frame *frame;
	size_t id;
	struct location *other; /* of the same address */
};

/* A message is written after its length, so each level of nesting has a buffer. */
struct encoder {
	struct writer profile;
	struct writer sample, part;
	struct writer line;
	size_t string_count;
	enum stack_figure figures[STACK_FIGURES];
	size_t figure_count;
	/* Of the origin whose stacks are being written, by index. Those of a base come after. */
	const struct snapshot *snapshot;
	size_t first_mapping, location_count;
	struct location **locations;
};

static void put_varint(struct writer *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		writer_bytes(out, &(char){ (char)(value | 0x80) }, 1);
	writer_bytes(out, &(char){ (char)value }, 1);
}

static void put_number(struct writer *out, unsigned field, uint64_t value)
{
	put_varint(out, field << 3 | WIRE_NUMBER);
	put_varint(out, value);
}

static void put_bytes(struct writer *out, unsigned field, const char *bytes, size_t length)
{
	put_varint(out, field << 3 | WIRE_BYTES);
	put_varint(out, length);
	writer_bytes(out, bytes, length);
}

/* Empties the message's buffer for the next one. */
static void put_message(struct writer *out, unsigned field, struct writer *message)
{
	put_bytes(out, field, message->text, message->length);
	message->length = 0;
}

/* Returns its place in the string table. Repeats are left to gzip. */
static size_t add_string(struct encoder *encoder, const char *text)
{
	put_bytes(&encoder->profile, PROFILE_STRING, text, strlen(text));
	return encoder->string_count++;
}

static void put_type(struct encoder *encoder, unsigned field, const char *name, bool is_count)
{
	put_number(&encoder->part, TYPE_NAME, add_string(encoder, name));
	put_number(&encoder->part, TYPE_UNIT, add_string(encoder, is_count ? "count" : "bytes"));
	put_message(&encoder->profile, field, &encoder->part);
}

static size_t mapping_id(const struct encoder *encoder, const struct module_row *module)
{
	const struct module_row *modules = encoder->snapshot->tables[TABLE_MODULES].rows;

	return encoder->first_mapping + (size_t)(module - modules) + 1;
}

static void put_mapping(struct encoder *encoder, const struct module_row *module)
{
	put_number(&encoder->part, MAPPING_ID, mapping_id(encoder, module));
	/* pprof wants a range, where a frame has only an address within the file. */
	put_number(&encoder->part, MAPPING_END, UINT64_C(1) << 40);
	put_number(&encoder->part, MAPPING_FILE, add_string(encoder, module->module));
	if (module->build_id)
		put_number(&encoder->part, MAPPING_BUILD_ID, add_string(encoder, module->build_id));
	/* Otherwise pprof would name the addresses again, from whatever file it finds. */
	for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
		put_number(&encoder->part, field, true);
	put_message(&encoder->profile, PROFILE_MAPPING, &encoder->part);
}

static void begin_origin(struct encoder *encoder, const struct snapshot *snapshot)
{
	if (encoder->snapshot)
		encoder->first_mapping += encoder->snapshot->tables[TABLE_MODULES].count;
	encoder->snapshot = snapshot;
	encoder->locations = cli_must(
		arena_array(encoder->profile.arena, snapshot->frames.count, sizeof(void *)));
	/* pprof takes the first mapping for the program, so the libraries come in a second pass. */
	for (int libraries = 0; libraries < 2; libraries++)
		table_each(const struct module_row, module, snapshot, TABLE_MODULES)
			if ((strstr(basename(module->module), ".so") != NULL) == libraries)
				put_mapping(encoder, module);
}

/* Scrapers tell the stacks of successive profiles apart by address, and Python frames have none. */
static uint64_t address_of(const struct frame *frame)
{
	const struct function *function = profile_function(frame);

	if (frame->runtime != RUNTIME_PYTHON)
		return frame->offset;
	uint32_t hash = libdeflate_crc32(0, function->file, strlen(function->file));

	return (uint64_t)libdeflate_crc32(hash, function->name, strlen(function->name)) << 20 ^
	       frame->line;
}

/* Writes the location if it is new. */
static size_t location_id(struct encoder *encoder, const struct frame *frame)
{
	struct location **place = &encoder->locations[frame->index];

	while (*place && (*place)->frame != frame)
		place = &(*place)->other;
	if (*place)
		return (*place)->id;
	*place = cli_must(arena_array(encoder->profile.arena, 1, sizeof(**place)));
	**place = (struct location){ frame, ++encoder->location_count, NULL };
	put_number(&encoder->part, LOCATION_ID, (*place)->id);
	if (frame->module)
		put_number(&encoder->part, LOCATION_MAPPING, mapping_id(encoder, frame->module));
	put_number(&encoder->part, LOCATION_ADDRESS, address_of(frame));
	for (; frame; frame = frame->inlined_into) {
		put_number(&encoder->line, LINE_FUNCTION, profile_function(frame)->index + 1);
		put_number(&encoder->line, LINE_NUMBER, frame->line);
		put_message(&encoder->part, LOCATION_LINE, &encoder->line);
	}
	put_message(&encoder->profile, PROFILE_LOCATION, &encoder->part);
	return (*place)->id;
}

static void put_sample(struct encoder *encoder, const struct profile_stack *stack)
{
	size_t depth = SIZE_MAX;

	if (stack->leaf.snapshot != encoder->snapshot)
		begin_origin(encoder, stack->leaf.snapshot);
	for (struct frame_walk walk = stack->leaf; frame_walk_next(&walk); depth = walk.depth)
		if (walk.depth != depth)
			put_number(&encoder->sample, SAMPLE_LOCATION,
				   location_id(encoder, walk.frame));
	for (size_t i = 0; i < encoder->figure_count; i++)
		put_number(&encoder->sample, SAMPLE_VALUE,
			   profile_share(stack, encoder->figures[i]).value);
	put_message(&encoder->profile, PROFILE_SAMPLE, &encoder->sample);
}

static void put_sample_types(struct encoder *encoder, const struct profile *profile,
			     enum pprof_types types)
{
	static const enum stack_figure of_go[] = { ALLOCATED_BLOCKS, ALLOCATED_BYTES, LIVE_BLOCKS,
						   LIVE_BYTES };

	for (size_t i = 0; i < (types == PPROF_GO_TYPES ? ARRAY_LENGTH(of_go) : STACK_FIGURES);
	     i++) {
		enum stack_figure figure = types == PPROF_GO_TYPES ? of_go[i] : i;

		if (profile_has(profile, figure)) {
			encoder->figures[encoder->figure_count++] = figure;
			put_type(encoder, PROFILE_SAMPLE_TYPE, figure_specs[figure].type,
				 figure_specs[figure].is_count);
		}
	}
}

static void put_function(struct encoder *encoder, const struct function *function)
{
	put_number(&encoder->part, FUNCTION_ID, function->index + 1);
	put_number(&encoder->part, FUNCTION_NAME, add_string(encoder, function->name));
	put_number(&encoder->part, FUNCTION_SYMBOL, add_string(encoder, function->symbol));
	put_number(&encoder->part, FUNCTION_FILE, add_string(encoder, function->file));
	put_message(&encoder->profile, PROFILE_FUNCTION, &encoder->part);
}

static void write_gzip(const struct writer *plain, FILE *out)
{
	enum { LEVEL = 6 };
	struct libdeflate_compressor *state = cli_must(libdeflate_alloc_compressor(LEVEL));
	size_t most_bytes = libdeflate_gzip_compress_bound(state, plain->length);
	char *packed = cli_must(plain->arena->failed ? NULL : malloc(most_bytes));

	fwrite(packed, 1,
	       libdeflate_gzip_compress(state, plain->text, plain->length, packed, most_bytes),
	       out);
	free(packed);
	libdeflate_free_compressor(state);
}

void pprof_write(const struct profile *profile, enum stack_figure first, enum pprof_types types,
		 FILE *out)
{
	struct arena arena = { 0 };
	struct encoder encoder = { .profile = writer_growing(&arena),
				   .sample = writer_growing(&arena),
				   .part = writer_growing(&arena),
				   .line = writer_growing(&arena) };

	add_string(&encoder, "");
	put_sample_types(&encoder, profile, types);
	for (size_t i = 0; i < profile->stack_count; i++)
		put_sample(&encoder, &profile->stacks[i]);
	for (size_t i = 0; i < profile->function_count; i++)
		put_function(&encoder, profile->functions[i]);
	put_type(&encoder, PROFILE_PERIOD_TYPE, "space", false);
	put_number(&encoder.profile, PROFILE_PERIOD, profile->origin.period_bytes);
	put_number(&encoder.profile, PROFILE_TIME_NS, profile->origin.taken_ns);
	put_number(&encoder.profile, PROFILE_DEFAULT_TYPE,
		   add_string(&encoder, figure_specs[first].type));
	write_gzip(&encoder.profile, out);
	arena_release(&arena);
}
