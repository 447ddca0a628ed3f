#include "cli/scan/suppressions.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "cli/common/array.h"
#include "report/stacks.h"

#define PREFIX "leak:"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A pattern matches any part of a name, unless ^ or $ ties it to an end. Only * is a wildcard. */
static char *translate(const char *pattern)
{
	char *result = cli_must(malloc(2 * strlen(pattern) + sizeof("**"))), *out = result;
	const char *end = pattern + strlen(pattern);
	bool is_tied_to_end = end[-1] == '$';

	if (*pattern == '^')
		pattern++;
	else
		*out++ = '*';
	for (; pattern < end - is_tied_to_end; pattern++) {
		if (strchr("?[\\", *pattern))
			*out++ = '\\';
		*out++ = *pattern;
	}
	if (!is_tied_to_end)
		*out++ = '*';
	*out = '\0';
	return result;
}

/* A # within a word starts no comment, since the name of a C++ lambda has one. */
static char *strip(char *text)
{
	size_t length = 0;

	while (isspace((unsigned char)*text))
		text++;
	for (size_t at = 0; text[at] && (text[at] != '#' || (at && at == length)); at++)
		if (!isspace((unsigned char)text[at]))
			length = at + 1;
	text[length] = '\0';
	return text;
}

/* Returns NULL, or what is wrong with the line. */
static const char *add_line(struct suppressions *suppressions, char *line, size_t length)
{
	const char *carriage_return = strchr(line, '\r');

	if (strlen(line) < length)
		return "it has zero bytes, as UTF-16 has: save the file as UTF-8";
	if (carriage_return && carriage_return[strspn(carriage_return, "\r\n")])
		return "it has a CR in the middle: save the file with LF or CRLF line ends";
	if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		line += strlen(BYTE_ORDER_MARK);
	line = strip(line);
	if (!*line)
		return NULL;
	if (*line == '{')
		return "it is in valgrind's format: write a line " PREFIX "FUNCTION for each entry";
	if (strncmp(line, PREFIX, strlen(PREFIX)) != 0)
		return "expected " PREFIX "PATTERN, or a comment that starts with #";
	line = strip(line + strlen(PREFIX));
	if (!*line)
		return "there is no pattern after " PREFIX;
	array_add(suppressions->patterns, suppressions->count, translate(line));
	return NULL;
}

bool suppressions_read(struct suppressions *suppressions, const char *path)
{
	FILE *file = fopen(path, "re");
	const char *problem = NULL;
	char *line = NULL;
	size_t capacity = 0, number = 0;

	for (ssize_t length; file && !problem && (length = getline(&line, &capacity, file)) > 0;
	     number++)
		problem = add_line(suppressions, line, length);
	bool is_readable = file && !ferror(file);

	if (!is_readable)
		cli_fail("cannot read the suppressions in %s: %s", path, strerror(errno));
	else if (problem)
		cli_fail("%s, line %zu: %s", path, number, problem);
	free(line);
	if (file)
		fclose(file);
	return is_readable && !problem;
}

void suppressions_add(struct suppressions *suppressions, const struct suppressions *other,
		      char *text)
{
	for (size_t i = 0; i < other->count; i++)
		array_add(suppressions->patterns, suppressions->count,
			  cli_must(strdup(other->patterns[i])));
	for (char *line; (line = strsep(&text, "\n"));)
		add_line(suppressions, line, strlen(line));
}

bool suppressions_match(const struct suppressions *suppressions, const char *name)
{
	for (size_t i = 0; name && i < suppressions->count; i++)
		if (!fnmatch(suppressions->patterns[i], name, 0))
			return true;
	return false;
}

/* The absolute path is tried as LeakSanitizer prints it, and then without each leading "../". */
static bool matches_file(const struct suppressions *suppressions, const struct frame *frame)
{
	const char *directory = frame->directory, *file = frame->file;
	char path[2 * PATH_MAX];

	for (const char *end = directory ? strchr(directory, '\0') : NULL; end; file += 3) {
		snprintf(path, sizeof(path), "%.*s/%s", (int)(end - directory), directory, file);
		if (suppressions_match(suppressions, path))
			return true;
		if (strncmp(file, "../", 3) != 0)
			break;
		end = memrchr(directory, '/', end - directory);
	}
	return suppressions_match(suppressions, frame->file);
}

/* LeakSanitizer's stacks begin in the allocator, and ours in its caller, whose code names it. */
static bool matches_allocator(const struct suppressions *suppressions,
			      const struct snapshot *snapshot, const struct frame *caller)
{
	const struct frame *called =
		caller->module ?
			snapshot->frames.find_called((struct snapshot *)snapshot, caller, NULL) :
			NULL;

	return called && (suppressions_match(suppressions, called->function) ||
			  suppressions_match(suppressions, called->full_function));
}

/* Stacks share their frames, so a frame that matches no pattern gets a note. */
bool suppressions_excuse(const struct suppressions *suppressions, const struct snapshot *snapshot,
			 const struct call_stack *stack)
{
	if (suppressions_match(suppressions, snapshot->command))
		return true;
	if (!stack || !stack->depth)
		return false;
	/* Modules come first, since they need no names. */
	for (size_t i = 0; i < stack->depth; i++)
		if (stack->frames[i]->note != suppressions && stack->frames[i]->module &&
		    suppressions_match(suppressions, stack->frames[i]->module->module))
			return true;
	for (struct frame_walk walk = frame_walk_of(snapshot, stack); frame_walk_next(&walk);) {
		const struct frame *frame = walk.frame;

		if (frame->note != suppressions &&
		    (suppressions_match(suppressions, frame->function) ||
		     suppressions_match(suppressions, frame->full_function) ||
		     matches_file(suppressions, frame)))
			return true;
		((struct frame *)frame)->note = (void *)suppressions;
	}
	return matches_allocator(suppressions, snapshot, stack->frames[0]);
}

void suppressions_release(struct suppressions *suppressions)
{
	for (size_t i = 0; i < suppressions->count; i++)
		free(suppressions->patterns[i]);
	free(suppressions->patterns);
	*suppressions = (struct suppressions){ 0 };
}
