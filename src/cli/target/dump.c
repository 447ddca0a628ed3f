#include "cli/target/dump.h"

#include <errno.h>
#include <iconv.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/texts.h"
#include "cli/common/array.h"
#include "cli/common/cli.h"
#include "cli/target/dump_tables.h"
#include "report/json.h"

#define SNAPSHOT_START "{\"format\":\"" JSON_FORMAT_NAME "\""
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define FOREIGN "it is neither a ledger nor a JSON dump of heapledger"

enum {
	MAX_DUMP_BYTES = 1 << 30,
	/* Each false start is parsed to where it fails, so a hostile file must not have many. */
	WASTED_PASSES = 2,
	SPARE_WASTED_BYTES = 1 << 20,
};

static bool refuse(struct writer *why, const char *reason)
{
	writer_text(why, reason);
	return false;
}

/* PowerShell saves redirected output so. iconv takes the byte order from the mark. */
static void convert_from_utf16(struct dump *dump)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t in_left = dump->length, out_left = dump->length / 2 * 3;

	if (converter == (iconv_t)-1)
		return;
	char *converted = cli_must(calloc(out_left + 1, 1)), *in = dump->text, *out = converted;

	/* What cannot be converted is left out, and the parser then finds the text cut short. */
	iconv(converter, &in, &in_left, &out, &out_left);
	iconv_close(converter);
	free(dump->text);
	dump->text = converted;
	dump->length = out - converted;
}

static bool read_text(struct dump *dump, int fd, struct writer *why)
{
	struct stat status;
	ssize_t length;

	if (fstat(fd, &status) < 0)
		return refuse(why, strerror(errno));
	if (status.st_size > MAX_DUMP_BYTES)
		return refuse(why, "a dump may have up to 1 GiB: take some of its lines with tail");
	dump->text = cli_must(malloc(status.st_size + 1));
	while ((length = pread(fd, dump->text + dump->length, status.st_size - dump->length,
			       (off_t)dump->length)) > 0)
		dump->length += length;
	dump->text[dump->length] = '\0';
	if (length < 0)
		return refuse(why, strerror(errno));
	if (starts_with(dump->text, "\xff\xfe") || starts_with(dump->text, "\xfe\xff"))
		convert_from_utf16(dump);
	return true;
}

/* The error's position is how far it read, even if it succeeds. */
static json_t *parse_at(const struct dump *dump, size_t at, json_error_t *error)
{
	return json_loadb(dump->text + at, dump->length - at,
			  JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, error);
}

/* Brackets and commas are passed over too, which reads the array that `jq -s` makes. */
static size_t skip_separators(const struct dump *dump, size_t at)
{
	for (;;) {
		at += strspn(dump->text + at, " \t\r\n[],");
		if (!starts_with(dump->text + at, BYTE_ORDER_MARK))
			return at;
		at += strlen(BYTE_ORDER_MARK);
	}
}

/* A process that was killed while writing leaves no newline, so the next may start mid-line. */
static size_t next_possible_start(const struct dump *dump, size_t at)
{
	const char *end = dump->text + dump->length, *brace = dump->text + at;

	while ((brace = memchr(brace + 1, '{', end - brace - 1)))
		if (brace[-1] == '\n' || starts_with(brace, SNAPSHOT_START))
			return brace - dump->text;
	return dump->length;
}

static void note_skipped(struct dump *dump, size_t at)
{
	if (dump->skipped_parts++)
		return;
	dump->first_skipped_line = 1;
	for (size_t i = 0; i < at; i++)
		dump->first_skipped_line += dump->text[i] == '\n';
}

static bool is_snapshot(const json_t *value)
{
	return is_same_text(json_string_value(json_object_get(value, "format")), JSON_FORMAT_NAME);
}

static bool explain_no_snapshot(const struct dump *dump, struct writer *why)
{
	const char *brace = strchr(dump->text, '{');
	json_error_t error;

	if (!dump->length)
		return refuse(why, "it is empty");
	if (starts_with(dump->text, "\x1f\x8b"))
		return refuse(why, "it is compressed: unpack it with gunzip first");
	if (starts_with(dump->text, "heap_v2/") || starts_with(dump->text, "--- symbol"))
		return refuse(why, "it is a heap profile of jemalloc's: read it with 'heapledger "
				   "profile top FILE', and compare two with '--base OLD_FILE'");
	if (!brace || !strstr(brace, "\"" JSON_FORMAT_NAME "\""))
		return refuse(why, strstr(dump->text, "heapledger") ? FOREIGN
					   ": a text summary cannot be read back, so "
					   "write dumps with HEAPLEDGER_FORMAT=json" :
								      FOREIGN);
	json_t *value = parse_at(dump, brace - dump->text, &error);

	if (value)
		writer_text(why, FOREIGN);
	else if ((size_t)error.position >= strlen(brace))
		writer_text(why, "it is cut short before the end of its first snapshot");
	else
		writer_format(why, "its JSON is damaged at byte %ld: %s",
			      brace - dump->text + error.position, error.text);
	json_decref(value);
	return false;
}

static void *allocate_or_end(size_t bytes)
{
	return cli_must(malloc(bytes));
}

bool dump_find_snapshots(struct dump *dump, struct writer *why)
{
	size_t wasted_bytes = 0;

	/* jansson reports a failed allocation as if the text were damaged. */
	json_set_alloc_funcs(allocate_or_end, free);
	for (size_t at = 0; (at = skip_separators(dump, at)) < dump->length;) {
		json_error_t error = { 0 };
		json_t *value = dump->text[at] == '{' ? parse_at(dump, at, &error) : NULL;

		if (is_snapshot(value)) {
			array_add(dump->starts, dump->count, at);
			json_decref(dump->last);
			dump->last = json_incref(value);
		} else {
			note_skipped(dump, at);
		}
		wasted_bytes += value ? 0 : error.position;
		if (wasted_bytes > WASTED_PASSES * dump->length + SPARE_WASTED_BYTES)
			return refuse(why, "its JSON is damaged in too many places");
		at = value ? at + error.position : next_possible_start(dump, at);
		json_decref(value);
	}
	return dump->count || explain_no_snapshot(dump, why);
}

bool dump_load(struct dump *dump, int fd, struct writer *why)
{
	return read_text(dump, fd, why) && dump_find_snapshots(dump, why);
}

bool dump_read(const struct dump *dump, size_t index, struct snapshot *snapshot, struct writer *why)
{
	json_error_t error;
	json_t *value = index == dump->count - 1 ?
				json_incref(dump->last) :
				cli_must(parse_at(dump, dump->starts[index], &error));
	bool done = dump_fill_snapshot(snapshot, value, why);

	json_decref(value);
	return done;
}

void dump_release(struct dump *dump)
{
	free(dump->text);
	free(dump->starts);
	json_decref(dump->last);
	*dump = (struct dump){ 0 };
}
