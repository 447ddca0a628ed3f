#include "cli/profile/pprof.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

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

/* As in Go's own heap profiles, so that pprof's -inuse_space and the like work. */
static const struct sample_type {
	const char *name, *unit;
} sample_types[HEAP_FIGURES] = {
	[LIVE_BLOCKS] = { "inuse_objects", "count" },
	[LIVE_BYTES] = { "inuse_space", "bytes" },
	[ALLOCATED_BLOCKS] = { "alloc_objects", "count" },
	[ALLOCATED_BYTES] = { "alloc_space", "bytes" },
	[PEAK_BYTES] = { "peak_space", "bytes" },
	[INHERITED_BYTES] = { "inherited_space", "bytes" },
	[MAPPED_BYTES] = { "mapped_space", "bytes" },
	[RESIDENT_BYTES] = { "resident_space", "bytes" },
};

/* A message is written after its length, so each level of nesting has a buffer. */
struct encoder {
	struct writer profile;
	struct writer part;
	struct writer line;
	size_t string_count;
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

static void put_type(struct encoder *encoder, unsigned field, struct sample_type type)
{
	put_number(&encoder->part, TYPE_NAME, add_string(encoder, type.name));
	put_number(&encoder->part, TYPE_UNIT, add_string(encoder, type.unit));
	put_message(&encoder->profile, field, &encoder->part);
}

static void put_samples(struct encoder *encoder, const struct named_profile *profile)
{
	for (int figure = 0; figure < HEAP_FIGURES; figure++)
		if (named_has(profile, figure))
			put_type(encoder, PROFILE_SAMPLE_TYPE, sample_types[figure]);
	for (size_t i = 0; i < profile->stack_count; i++) {
		const struct named_stack *stack = &profile->stacks[i];

		for (size_t at = 0; at < stack->depth; at++)
			put_number(&encoder->part, SAMPLE_LOCATION, stack->sites[at]->index + 1);
		for (int figure = 0; figure < HEAP_FIGURES; figure++)
			if (named_has(profile, figure))
				put_number(&encoder->part, SAMPLE_VALUE, stack->figures[figure]);
		put_message(&encoder->profile, PROFILE_SAMPLE, &encoder->part);
	}
}

static void put_mapping(struct encoder *encoder, const struct mapping *mapping)
{
	put_number(&encoder->part, MAPPING_ID, mapping->index + 1);
	put_number(&encoder->part, MAPPING_START, mapping->code_start);
	put_number(&encoder->part, MAPPING_END, mapping->code_end);
	put_number(&encoder->part, MAPPING_OFFSET, mapping->code_offset);
	put_number(&encoder->part, MAPPING_FILE, add_string(encoder, mapping->path));
	if (mapping->build_id)
		put_number(&encoder->part, MAPPING_BUILD_ID,
			   add_string(encoder, mapping->build_id));
	/* Otherwise pprof would name the addresses again, from whatever file it finds. */
	for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
		put_number(&encoder->part, field, true);
	put_message(&encoder->profile, PROFILE_MAPPING, &encoder->part);
}

static void put_location(struct encoder *encoder, const struct site *site)
{
	put_number(&encoder->part, LOCATION_ID, site->index + 1);
	if (site->mapping)
		put_number(&encoder->part, LOCATION_MAPPING, site->mapping->index + 1);
	put_number(&encoder->part, LOCATION_ADDRESS, site->address);
	for (size_t i = 0; i < site->frame_count; i++) {
		put_number(&encoder->line, LINE_FUNCTION, site->frames[i].function->index + 1);
		put_number(&encoder->line, LINE_NUMBER, site->frames[i].line);
		put_message(&encoder->part, LOCATION_LINE, &encoder->line);
	}
	put_message(&encoder->profile, PROFILE_LOCATION, &encoder->part);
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
	enum { GZIP_WINDOW = 16 + MAX_WBITS };
	z_stream stream = { .next_in = (const Bytef *)plain->text, .avail_in = plain->length };
	Bytef chunk[16384];
	int status = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
				  MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);

	if (status != Z_OK || plain->arena->failed || stream.avail_in != plain->length)
		cli_must(NULL);
	while (status == Z_OK) {
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = deflate(&stream, Z_FINISH);
		fwrite(chunk, 1, sizeof(chunk) - stream.avail_out, out);
	}
	deflateEnd(&stream);
}

void pprof_write(const struct named_profile *profile, enum heap_figure first, FILE *out)
{
	struct arena arena = { 0 };
	struct encoder encoder = { .profile = writer_growing(&arena),
				   .part = writer_growing(&arena),
				   .line = writer_growing(&arena) };

	add_string(&encoder, "");
	put_samples(&encoder, profile);
	for (size_t i = 0; i < profile->mapping_count; i++)
		put_mapping(&encoder, profile->mappings[i]);
	for (size_t i = 0; i < profile->site_count; i++)
		put_location(&encoder, profile->sites[i]);
	for (size_t i = 0; i < profile->function_count; i++)
		put_function(&encoder, profile->functions[i]);
	put_type(&encoder, PROFILE_PERIOD_TYPE, (struct sample_type){ "space", "bytes" });
	put_number(&encoder.profile, PROFILE_PERIOD, profile->origin.period_bytes);
	put_number(&encoder.profile, PROFILE_TIME_NS, profile->origin.taken_ns);
	put_number(&encoder.profile, PROFILE_DEFAULT_TYPE,
		   add_string(&encoder, sample_types[first].name));
	write_gzip(&encoder.profile, out);
	arena_release(&arena);
}
