#include <errno.h>
#include <string.h>

#include "cli/common/commands.h"
#include "cli/common/streams.h"

/* clang-format off */
static const struct command *const commands[] = {
	&run_command,
	&attach_command,
	&detach_command,
	&list_command,
	&explain_command,
	&leaks_command,
	&report_command,
	&top_command,
	&sql_command,
	&diff_command,
	&reset_command,
	&profile_command,
	&record_command,
	&metrics_command,
	NULL,
};
/* clang-format on */

static void print_overview(FILE *stream)
{
	fputs("Usage: heapledger COMMAND [ARGUMENT...]\n\n"
	      "A flight recorder for a program's memory: what holds it, what grows, and where.\n\n"
	      "Commands:\n",
	      stream);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(stream, "  %-9s%s\n", (*command)->name, (*command)->summary);
	fputs("\nA TARGET is a pid or a program's name (running or dead), a ledger or a JSON dump.\n"
	      "'heapledger COMMAND --help' has more, and 'heapledger --version' the version.\n\n"
	      "Examples:\n"
	      "  heapledger run -- ./server --port 8080\n"
	      "  heapledger explain 4121\n"
	      "  heapledger top 4121\n",
	      stream);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_overview(stderr);
		return STATUS_USAGE;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("heapledger " HEAPLEDGER_VERSION);
		return STATUS_OK;
	}
	bool help =
		!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");

	if (help && argc == 2) {
		print_overview(stdout);
		return STATUS_OK;
	}
	const char *name = argv[help ? 2 : 1];

	for (const struct command *const *command = commands; *command; command++) {
		if (strcmp(name, (*command)->name) != 0)
			continue;
		if (!help)
			return cli_run(*command, argc - 1, argv + 1);
		cli_print_help(*command);
		return STATUS_OK;
	}
	return cli_misuse(NULL, "there is no command '%s'", name);
}

int main(int argc, char **argv)
{
	streams_prepare();
	int status = dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout))
		return cli_fail("cannot write the output: %s", strerror(errno));
	return status;
}
