#include "base/options.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/escape.h"
#include "base/os.h"
#include "base/parse.h"
#include "base/texts.h"

enum { DEFAULT_PRECISION_BYTES = 64 << 10, MAX_PRECISION_BYTES = 1 << 30 };
enum { MAX_PERIOD_BYTES = 1 << 30 };

/* A relative path is made absolute now, because daemons change directory. */
static const char *set_path(char path[OPTION_PATH_BYTES], const char *value, bool is_pattern)
{
	char directory[OPTION_PATH_BYTES] = "", joined[OPTION_PATH_BYTES];
	struct writer out = writer_fixed(joined, sizeof(joined));

	if (!*value)
		return "a path";
	if (*value != '/' && os_call(SYS_getcwd, directory, sizeof(directory)) < 0)
		return "an absolute path, since the working directory cannot be named";
	for (const char *at = directory; *at; at++)
		writer_repeat(&out, *at, *at == '%' && is_pattern ? 2 : 1);
	writer_format(&out, "%s%s", out.length && joined[out.length - 1] != '/' ? "/" : "", value);
	if (out.cut)
		return "a path of under 1024 bytes";
	memcpy(path, joined, out.length + 1);
	return NULL;
}

static const char *parse_output(struct options *options, const char *value)
{
	if (is_word(value, "stderr") || is_word(value, "none")) {
		options->output = is_word(value, "none") ? OUTPUT_NONE : OUTPUT_STDERR;
		return NULL;
	}
	if (!*value)
		return "stderr, none or a path";
	for (const char *at = value; (at = strchr(at, '%')); at += 2)
		if (!at[1] || !strchr("peht%", at[1]))
			return "a path in which each % starts %p, %e, %h, %t or %%";
	const char *wanted = set_path(options->output_path, value, true);

	if (!wanted)
		options->output = OUTPUT_FILE;
	return wanted;
}

static void show_output(const struct options *options, struct writer *out)
{
	if (options->output == OUTPUT_FILE)
		writer_text(out, options->output_path);
	else
		writer_text(out, options->output == OUTPUT_NONE ? "none" : "stderr");
}

static const char *parse_format(struct options *options, const char *value)
{
	if (!is_word(value, "text") && !is_word(value, "json"))
		return "text or json";
	options->format = is_word(value, "json") ? FORMAT_JSON : FORMAT_TEXT;
	return NULL;
}

static void show_format(const struct options *options, struct writer *out)
{
	writer_text(out, options_want_json(options) ? "json" : "text");
}

/* Fault signals are refused, because the fault would repeat as soon as the handler returned. */
static bool can_dump_on(int64_t number)
{
	static const int unfit[] = { SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE,
				     SIGILL,  SIGTRAP, SIGSYS,	SIGABRT };

	for (size_t i = 0; i < ARRAY_LENGTH(unfit); i++)
		if (number == unfit[i])
			return false;
	return (number > 0 && number <= SIGSYS) || (number >= SIGRTMIN && number <= SIGRTMAX);
}

static const char *parse_signal(struct options *options, const char *value)
{
	int64_t number = parse_signal_name(value);

	if (!can_dump_on(number) && !is_word(value, "none"))
		return "none, or a signal that is neither a fault nor uncatchable, such as USR1, 10 or RTMIN+3";
	options->signal = (int)number;
	return NULL;
}

static void show_signal(const struct options *options, struct writer *out)
{
	if (options->signal >= SIGRTMIN)
		writer_format(out, "RTMIN+%d", options->signal - SIGRTMIN);
	else
		writer_text(out, options->signal ? sigabbrev_np(options->signal) : "none");
}

static const char *parse_precision(struct options *options, const char *value)
{
	bool is_peak = is_word(value, "peak");
	int64_t bytes = DEFAULT_PRECISION_BYTES;

	if (!is_peak && (!parse_size(value, &bytes) || bytes > MAX_PRECISION_BYTES))
		return "a size from 0 to 1G, such as 65536 or 64K, or peak";
	options->precision_bytes = bytes;
	options->has_exact_peak = is_peak;
	return NULL;
}

static void show_precision(const struct options *options, struct writer *out)
{
	if (options->has_exact_peak)
		writer_text(out, "peak");
	else
		writer_format(out, "%ld", options->precision_bytes);
}

static const char *parse_directory(struct options *options, const char *value)
{
	if (is_word(value, "none")) {
		options->directory = DIRECTORY_NONE;
		return NULL;
	}
	const char *wanted = set_path(options->directory_path, value, false);

	if (!wanted)
		options->directory = DIRECTORY_GIVEN;
	return wanted;
}

/*
 * When an ordinary user logs out, systemd-logind deletes that user's files in /dev/shm. It keeps a
 * directory in /run/user for those who are logged in. What outlives the login keeps the same place.
 */
static bool is_login_user(long uid)
{
	enum { FIRST_ORDINARY_UID = 1000 };
	char path[48];
	struct stat status;

	if (uid < FIRST_ORDINARY_UID)
		return false;
	writer_print(path, sizeof(path), "/run/user/%ld", uid);
	if (!os_call(SYS_newfstatat, AT_FDCWD, path, &status, 0))
		return true;
	writer_print(path, sizeof(path), OPTION_LOGIN_DIRECTORY_PREFIX "%ld", uid);
	return !os_call(SYS_newfstatat, AT_FDCWD, path, &status, 0);
}

void options_show_directory(const struct options *options, struct writer *out)
{
	if (options->directory != DIRECTORY_DEFAULT) {
		writer_text(out, options->directory == DIRECTORY_NONE ? "none" :
									options->directory_path);
		return;
	}
	long uid = os_call(SYS_geteuid);

	writer_format(out, "%s%ld",
		      is_login_user(uid) ? OPTION_LOGIN_DIRECTORY_PREFIX : OPTION_DIRECTORY_PREFIX,
		      uid);
}

static const char *parse_dump_above(struct options *options, const char *value)
{
	int64_t bytes = 0;

	if (!is_word(value, "off") && !is_word(value, "none") &&
	    (!parse_size(value, &bytes) || !bytes))
		return "off, or a size above 0, such as 512M or 1.5G";
	options->dump_above_bytes = bytes;
	return NULL;
}

static void show_dump_above(const struct options *options, struct writer *out)
{
	if (options->dump_above_bytes)
		writer_format(out, "%ld", options->dump_above_bytes);
	else
		writer_text(out, "off");
}

static const char *parse_profile_directory(struct options *options, const char *value)
{
	return set_path(options->profile_path, value, false);
}

static void show_profile_directory(const struct options *options, struct writer *out)
{
	writer_text(out, options->profile_path);
}

static const char *const stacks_words[] = {
	[STACKS_AUTO] = "auto", [STACKS_ALL] = "all", [STACKS_OFF] = "off"
};

static const char *parse_stacks(struct options *options, const char *value)
{
	int64_t bytes;

	for (enum stacks_mode mode = 0; mode < STACKS_BY_PERIOD; mode++) {
		if (is_word(value, stacks_words[mode]) ||
		    (mode == STACKS_OFF && is_word(value, "none"))) {
			options->stacks = mode;
			return NULL;
		}
	}
	if (!parse_size(value, &bytes) || !bytes || bytes > MAX_PERIOD_BYTES)
		return "auto, all, off, or the mean bytes between samples, from 1 to 1G, such as 64K";
	options->stacks = STACKS_BY_PERIOD;
	options->stacks_period_bytes = bytes;
	return NULL;
}

static void show_stacks(const struct options *options, struct writer *out)
{
	if (options->stacks == STACKS_BY_PERIOD)
		writer_format(out, "%ld", options->stacks_period_bytes);
	else
		writer_text(out, stacks_words[options->stacks]);
}

static const char *parse_mode(struct options *options, const char *value)
{
	if (!is_word(value, "exact") && !is_word(value, "light"))
		return "exact or light";
	options->is_light = is_word(value, "light");
	return NULL;
}

static void show_mode(const struct options *options, struct writer *out)
{
	writer_text(out, options->is_light ? "light" : "exact");
}

static const char *parse_switch(bool *is_on, const char *value)
{
	if (!is_word(value, "on") && !is_word(value, "off"))
		return "on or off";
	*is_on = is_word(value, "on");
	return NULL;
}

static const char *parse_python(struct options *options, const char *value)
{
	return parse_switch(&options->python, value);
}

static void show_python(const struct options *options, struct writer *out)
{
	writer_text(out, options->python ? "on" : "off");
}

static const char *parse_mappings(struct options *options, const char *value)
{
	return parse_switch(&options->mappings, value);
}

static void show_mappings(const struct options *options, struct writer *out)
{
	writer_text(out, options->mappings ? "on" : "off");
}

const struct option_spec option_specs[OPTION_COUNT] = {
	{ "output", OPTION_PREFIX "OUTPUT", "PATH",
	  "stderr (default), none, or a file to append to; %p pid, %e program, %h host, %t time",
	  parse_output, show_output },
	{ "format", OPTION_PREFIX "FORMAT", "text|json",
	  "text by default, json for a path that ends in .json", parse_format, show_format },
	{ "signal", OPTION_PREFIX "SIGNAL", "SIGNAL",
	  "the signal that dumps a summary (default USR2), or none", parse_signal, show_signal },
	{ "precision", OPTION_PREFIX "PRECISION", "SIZE|peak",
	  "per-thread slack of the watermarks (default 64K); 0 makes all exact, peak only the heap's",
	  parse_precision, show_precision },
	{ "dir", OPTION_PREFIX "DIR", "PATH",
	  "where live ledgers are kept (default heapledger-UID in /dev/shm or /tmp), or none",
	  parse_directory, options_show_directory },
	{ "dump-above", OPTION_PREFIX "DUMP_ABOVE", "SIZE",
	  "dump when live heap bytes first pass SIZE, and at each further 25%", parse_dump_above,
	  show_dump_above },
	{ "profile-dir", OPTION_PREFIX "PROFILE_DIR", "PATH",
	  "where heap profiles go (default $TMPDIR or /tmp)", parse_profile_directory,
	  show_profile_directory },
	{ "stacks", OPTION_PREFIX "STACKS", "auto|all|off|SIZE",
	  "which blocks get a call stack: a sample (default auto), all, none, or one in SIZE bytes",
	  parse_stacks, show_stacks },
	{ "mappings", OPTION_PREFIX "MAPPINGS", "on|off",
	  "record the program's own mmap and sbrk by call stack (default on)", parse_mappings,
	  show_mappings },
	{ "mode", OPTION_PREFIX "MODE", "exact|light",
	  "exact (default) gives each block a header; light estimates from samples, and costs less",
	  parse_mode, show_mode },
	{ "python", OPTION_PREFIX "PYTHON", "on|off",
	  "in CPython, add its frames to stacks and sample its small objects (default on)",
	  parse_python, show_python },
};

void options_init(struct options *options, const char *tmpdir)
{
	options->output = OUTPUT_STDERR;
	options->format = FORMAT_BY_PATH;
	options->directory = DIRECTORY_DEFAULT;
	options->signal = SIGUSR2;
	options->precision_bytes = DEFAULT_PRECISION_BYTES;
	options->dump_above_bytes = 0;
	options->stacks = STACKS_AUTO;
	options->mappings = options->python = true;
	options->is_light = false;
	options->output_path[0] = options->directory_path[0] = '\0';
	if (!tmpdir || parse_profile_directory(options, tmpdir))
		parse_profile_directory(options, "/tmp");
}

const char *options_set(struct options *options, const struct option_spec *spec, const char *value)
{
	char trimmed[OPTION_PATH_BYTES + 1];
	struct writer out = writer_fixed(trimmed, sizeof(trimmed));

	while (is_space(*value))
		value++;
	size_t length = strlen(value);

	while (length && is_space(value[length - 1]))
		length--;
	writer_bytes(&out, value, length);
	return out.cut ? "a value of under 1024 bytes" : spec->parse(options, trimmed);
}

static bool entry_sets(const char *entry, const char *variable)
{
	return !strncmp(entry, variable, strlen(variable)) && entry[strlen(variable)] == '=';
}

bool options_set_entry(struct options *options, const char *entry, struct writer *complaint)
{
	enum { SHOWN_BYTES = 100 };

	if (strncmp(entry, OPTION_PREFIX, strlen(OPTION_PREFIX)) != 0 ||
	    entry_sets(entry, OPTION_COLLECT_VARIABLE) ||
	    entry_sets(entry, OPTION_COLLECT_ABOVE_VARIABLE))
		return true;
	for (const struct option_spec *spec = option_specs; spec < option_specs + OPTION_COUNT;
	     spec++) {
		if (!entry_sets(entry, spec->variable))
			continue;
		const char *value = entry + strlen(spec->variable) + 1;
		/* VARIABLE= is how scripts and unit files say "not set". */
		const char *wanted = *value ? options_set(options, spec, value) : NULL;

		if (!wanted)
			return true;
		escape_utf8(complaint, entry, SHOWN_BYTES);
		writer_format(complaint, " is not valid: expected %s", wanted);
		return false;
	}
	size_t length = strcspn(entry, "=");

	escape_utf8(complaint, entry, length < SHOWN_BYTES ? length : SHOWN_BYTES);
	writer_text(complaint, " is not an option: the options are " OPTION_PREFIX " and");
	for (int i = 0; i < OPTION_COUNT; i++)
		writer_format(complaint, "%s %s",
			      i == OPTION_COUNT - 1 ? " or" :
			      i			    ? "," :
						      "",
			      option_specs[i].variable + strlen(OPTION_PREFIX));
	return false;
}

const char *options_resolve_conflict(struct options *options)
{
	if (!options->is_light)
		return NULL;
	if (options->stacks == STACKS_ALL || options->stacks == STACKS_OFF) {
		bool is_all = options->stacks == STACKS_ALL;

		options->stacks = STACKS_AUTO;
		return is_all ?
			       "light mode sees only a sample of the blocks, so it cannot give all of them stacks" :
			       "light mode counts nothing but its samples, so their stacks cannot be off";
	}
	if (options->precision_bytes == DEFAULT_PRECISION_BYTES && !options->has_exact_peak)
		return NULL;
	options->has_exact_peak = false;
	options->precision_bytes = DEFAULT_PRECISION_BYTES;
	return "light mode estimates its peaks, so it cannot keep to a precision";
}

bool options_want_json(const struct options *options)
{
	if (options->format != FORMAT_BY_PATH)
		return options->format == FORMAT_JSON;
	const char *suffix = strrchr(options->output_path, '.');

	return options->output == OUTPUT_FILE && suffix && is_word(suffix, ".json");
}

void options_expand_output(const struct options *options, long pid, const char *program,
			   struct writer *out)
{
	struct utsname system = { 0 };

	for (const char *at = options->output_path; *at; at++) {
		if (*at != '%' || *++at == '%') {
			writer_bytes(out, at, 1);
		} else if (*at == 'p') {
			writer_format(out, "%ld", pid);
		} else if (*at == 'e') {
			writer_text(out, program);
		} else if (*at == 'h') {
			os_call(SYS_uname, &system);
			writer_text(out, system.nodename);
		} else {
			writer_format(out, "%ld", os_clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
		}
	}
}
