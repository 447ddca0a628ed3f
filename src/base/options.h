/*
 * The options, declared once. The library's environment parser, the flags of `heapledger run`,
 * its help and the variables table all read option_specs. Nothing here uses the heap.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/writer.h"

#define OPTION_PREFIX "HEAPLEDGER_"

/* The default ledger directory is this and the user id. */
#define OPTION_DIRECTORY_PREFIX "/dev/shm/heapledger-"
#define OPTION_LOGIN_DIRECTORY_PREFIX "/tmp/heapledger-"

/*
 * This is not an option. It names the inbox, the file through which `heapledger run` collects
 * figures. While the run holds a flock on it, each process appends its exit summary there as JSON,
 * and prints none on stderr. A process that removes a dead ledger of the run appends that too.
 */
#define OPTION_COLLECT_VARIABLE "HEAPLEDGER_COLLECT"
#define OPTION_COLLECT_MODE 0622

/* A run that prints no summary needs stacks only of a process whose peak or RSS is above this. */
#define OPTION_COLLECT_ABOVE_VARIABLE "HEAPLEDGER_COLLECT_ABOVE"

/* The NOTE_ANSWER that holds the inbox's path. A run finds its killed processes by it. */
#define OPTION_COLLECT_NOTE "collect"

enum { OPTION_PATH_BYTES = 1024 };

enum output_kind { OUTPUT_STDERR, OUTPUT_NONE, OUTPUT_FILE };
enum output_format { FORMAT_BY_PATH, FORMAT_TEXT, FORMAT_JSON };
enum directory_kind { DIRECTORY_DEFAULT, DIRECTORY_NONE, DIRECTORY_GIVEN };
enum stacks_mode { STACKS_AUTO, STACKS_ALL, STACKS_OFF, STACKS_BY_PERIOD };

/* Paths are absolute. */
struct options {
	enum output_kind output;
	enum output_format format;
	enum directory_kind directory;
	int signal; /* 0 for none */
	int64_t precision_bytes;
	bool has_exact_peak;
	int64_t dump_above_bytes; /* 0 for off */
	enum stacks_mode stacks;
	int64_t stacks_period_bytes; /* for STACKS_BY_PERIOD */
	bool mappings, python;
	bool is_light;
	char output_path[OPTION_PATH_BYTES];
	char directory_path[OPTION_PATH_BYTES];
	char profile_path[OPTION_PATH_BYTES];
};

struct option_spec {
	const char *flag;     /* dump-above */
	const char *variable; /* HEAPLEDGER_DUMP_ABOVE */
	const char *argument; /* SIZE */
	const char *help;
	/* Takes a trimmed value. Returns NULL, or what a good value looks like. */
	const char *(*parse)(struct options *options, const char *value);
	/* Writes the value in force. */
	void (*show)(const struct options *options, struct writer *out);
};

enum { OPTION_COUNT = 11 };
extern const struct option_spec option_specs[OPTION_COUNT];

/* The defaults. `tmpdir` is the value of TMPDIR, or NULL. */
void options_init(struct options *options, const char *tmpdir);

/* Returns NULL, or what a good value looks like; a bad value changes nothing. */
const char *options_set(struct options *options, const struct option_spec *spec, const char *value);

/*
 * Applies one NAME=VALUE entry of the environment, and ignores those without our prefix. Returns
 * false and writes the reason if the value is bad or the HEAPLEDGER_ name is unknown.
 */
bool options_set_entry(struct options *options, const char *entry, struct writer *complaint);

/* Takes back what light mode cannot do, and returns why. Returns NULL if there is nothing such. */
const char *options_resolve_conflict(struct options *options);

bool options_want_json(const struct options *options);

/* The ledger directory for the effective user, or "none". */
void options_show_directory(const struct options *options, struct writer *out);

/* The output path with %p, %e, %h and %t filled in. */
void options_expand_output(const struct options *options, long pid, const char *program,
			   struct writer *out);
