#include "preload/state/config.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/os.h"
#include "base/parse.h"
#include "ledger/note.h"
#include "preload/sys/loader.h"
#include "preload/sys/stderr.h"

/* Where the kernel left argc, the arguments and the environment. */
extern long *__libc_stack_end;

struct config config;

static char **first_arguments(void)
{
	return (char **)(__libc_stack_end + 1);
}

/* `environ` is not set yet in a program's preinit functions. */
static char **environment(void)
{
	char **entries = first_arguments();

	if (environ)
		return environ;
	while (*entries)
		entries++;
	return entries + 1;
}

static const char *value_of(const char *name)
{
	size_t length = strlen(name);

	for (char **entry = environment(); *entry; entry++)
		if (**entry == *name && !strncmp(*entry, name, length) && (*entry)[length] == '=')
			return *entry + length + 1;
	return "";
}

/*
 * Uses the name that the program was started by, since /proc/self/exe follows links, and would give
 * redis-server as redis-check-rdb.
 */
static void name_program(void)
{
	const char *path = (const char *)getauxval(AT_EXECFN);
	char **arguments = first_arguments();
	char target[OPTION_PATH_BYTES] = "";

	if ((!path || !strncmp(path, "/proc/", 6) || !strncmp(path, "/dev/fd/", 8)) &&
	    os_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", target, sizeof(target) - 1) > 0)
		path = target;
	if (!path)
		path = "program";
	const char *executable = path;

	/* For a script, the kernel puts the interpreter and perhaps one option before the path. */
	for (int i = 1; i <= 2 && arguments[i - 1] && arguments[i]; i++)
		if (!strcmp(arguments[i], path) && strchr(arguments[0], '/'))
			executable = arguments[0];
	writer_print(config.command, sizeof(config.command), "%s", module_file_name(path));
	writer_print(config.executable, sizeof(config.executable), "%s",
		     module_file_name(executable));
}

static void read_options(const char *const *entries)
{
	for (const char *const *entry = entries; *entry; entry++) {
		char text[sizeof(config.complaint)];
		struct writer complaint = writer_fixed(text, sizeof(text));

		if (**entry != OPTION_PREFIX[0] ||
		    options_set_entry(&config.options, *entry, &complaint))
			continue;
		writer_text(&complaint, "; ignoring it");
		stderr_complain("%s", text);
		if (!config.complaint[0])
			memcpy(config.complaint, text, sizeof(text));
	}
	for (const char *conflict; (conflict = options_resolve_conflict(&config.options));) {
		writer_print(config.complaint, sizeof(config.complaint), "%s; ignoring that option",
			     conflict);
		stderr_complain("%s", config.complaint);
	}
}

void config_ensure(void)
{
	if (config.is_read)
		return;
	config.is_read = true;
	name_program();
	/*
	 * A setuid program gets here through /etc/ld.so.preload, and must not trust its
	 * environment.
	 */
	if (getauxval(AT_SECURE)) {
		options_init(&config.options, NULL);
		config.options.output = OUTPUT_NONE;
		config.options.signal = 0;
		return;
	}
	stderr_remember();
	options_init(&config.options, value_of("TMPDIR"));
	read_options((const char *const *)environment());
	config.wants_profile = strstr(value_of("MALLOC_CONF"), "prof:true");
	writer_print(config.login, sizeof(config.login), "%s", value_of("USER"));
	if (!writer_print(config.collect_path, sizeof(config.collect_path), "%s",
			  value_of(OPTION_COLLECT_VARIABLE)))
		config.collect_path[0] = '\0';
	parse_size(value_of(OPTION_COLLECT_ABOVE_VARIABLE), &config.collect_above_bytes);
}

/* The ledger of an earlier attach stays, and so do the options that shaped it. */
void config_attach(const char *const *settings)
{
	enum stacks_mode stacks = config.options.stacks;
	int64_t period_bytes = config.options.stacks_period_bytes;

	name_program();
	stderr_remember();
	options_init(&config.options, NULL);
	config.options.output = OUTPUT_NONE;
	config.options.signal = 0;
	config.options.is_light = true;
	read_options(settings);
	if (config.is_attached) {
		config.options.stacks = stacks;
		config.options.stacks_period_bytes = period_bytes;
	}
	config.is_read = config.is_attached = config.options.is_light = true;
}

void config_describe(struct ledger *ledger)
{
	char name[NOTE_NAME_BYTES], value[OPTION_PATH_BYTES];

	for (const struct option_spec *spec = option_specs; spec < option_specs + OPTION_COUNT;
	     spec++) {
		struct writer out = writer_fixed(value, sizeof(value));

		writer_print(name, sizeof(name), "%s", spec->variable);
		for (char *letter = name; *letter; letter++)
			*letter = (char)(*letter == '_' ? '_' : *letter - 'A' + 'a');
		spec->show(&config.options, &out);
		note_set(ledger, NOTE_VARIABLE, name, value);
	}
	ledger->view.header->has_collector = config.collect_path[0] != '\0';
	if (config.collect_path[0])
		note_set(ledger, NOTE_ANSWER, OPTION_COLLECT_NOTE, config.collect_path);
	/* A person who reads stderr has been told already. */
	if (config.complaint[0] &&
	    (config.options.output != OUTPUT_STDERR || options_want_json(&config.options)))
		note_set(ledger, NOTE_WARNING, "options", config.complaint);
}
