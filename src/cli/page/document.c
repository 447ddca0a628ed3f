#include "cli/page/document.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/writer.h"
#include "cli/common/cli.h"

enum { LONGEST_TEXT_BYTES = 1024 };

/* The build makes these from the files in web/. */
extern const unsigned char page_html[], page_style[], page_script[];

/* A new file beside the page, which takes its place once it is complete. */
struct draft {
	char final_path[PATH_MAX];
	char path[PATH_MAX];
	FILE *stream;
};

static bool refuse(const char *path, const char *cause)
{
	cli_fail("cannot write the page '%s': %s", path, cause);
	return false;
}

/* A link is followed and an older page's mode is kept, as if it were written in place. */
static const char *find_destination(const char *path, char *final_path, mode_t *mode)
{
	struct stat status;

	if (stat(path, &status) != 0) {
		mode_t mask = umask(0);

		umask(mask);
		*mode = 0666 & ~mask;
		if (errno != ENOENT || !*path)
			return strerror(errno);
		return writer_print(final_path, PATH_MAX, "%s", path) ? NULL :
									strerror(ENAMETOOLONG);
	}
	if (!S_ISREG(status.st_mode))
		return "it is not a regular file: give a name such as report.html";
	*mode = status.st_mode & 0777;
	return access(path, W_OK) == 0 && realpath(path, final_path) ? NULL : strerror(errno);
}

static bool draft_open(struct draft *draft, const char *path)
{
	mode_t mode = 0;
	const char *problem = find_destination(path, draft->final_path, &mode);

	if (problem)
		return refuse(path, problem);
	const char *slash = strrchr(draft->final_path, '/');
	int directory_length = slash ? (int)(slash + 1 - draft->final_path) : 0;

	if (snprintf(draft->path, PATH_MAX, "%.*s.heapledger-XXXXXX", directory_length,
		     draft->final_path) >= PATH_MAX)
		return refuse(path, strerror(ENAMETOOLONG));
	int fd = mkostemp(draft->path, O_CLOEXEC);

	if (fd < 0)
		return refuse(path, errno == ENOENT ?
					    "its directory does not exist: create it first" :
					    strerror(errno));
	fchmod(fd, mode);
	draft->stream = cli_must(fdopen(fd, "w"));
	return true;
}

bool document_check_path(const char *path)
{
	struct draft draft;

	if (!draft_open(&draft, path))
		return false;
	fclose(draft.stream);
	unlink(draft.path);
	return true;
}

/* Without a '<', no name can end the script element. JSON has that character in strings only. */
static int write_json_part(const char *text, size_t length, void *stream)
{
	for (size_t i = 0; i < length; i++)
		if ((text[i] == '<' ? fputs("\\u003c", stream) : fputc(text[i], stream)) == EOF)
			return -1;
	return 0;
}

/* Copies the template as far as a marker, and returns what follows it. */
static const char *copy_until(FILE *stream, const char *template, const char *marker)
{
	const char *found = strstr(template, marker);

	fwrite(template, 1, (size_t)(found - template), stream);
	return found + strlen(marker);
}

static bool fill(FILE *stream, const json_t *data)
{
	const char *rest = copy_until(stream, (const char *)page_html, "/* style */");

	fputs((const char *)page_style, stream);
	rest = copy_until(stream, rest, "/* data */");
	if (json_dump_callback(data, write_json_part, stream, JSON_COMPACT) != 0)
		return false;
	rest = copy_until(stream, rest, "/* script */");
	fputs((const char *)page_script, stream);
	fputs(rest, stream);
	return fflush(stream) == 0 && !ferror(stream) && fsync(fileno(stream)) == 0;
}

bool document_write(const char *path, const json_t *data)
{
	struct draft draft;

	if (!draft_open(&draft, path))
		return false;
	bool is_written = fill(draft.stream, data) && rename(draft.path, draft.final_path) == 0;

	if (!is_written) {
		refuse(path, strerror(errno));
		unlink(draft.path);
	}
	fclose(draft.stream);
	return is_written;
}

json_t *document_text(const char *text)
{
	char valid[4 * LONGEST_TEXT_BYTES + 1];
	struct writer out = writer_fixed(valid, sizeof(valid));

	escape_utf8(&out, text, LONGEST_TEXT_BYTES);
	return json_string(valid);
}
