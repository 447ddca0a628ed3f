#include "cli/common/cli.h"

#include <ctype.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/texts.h"

enum { HELP_COLUMNS = 80, FLAG_COLUMNS = 26, FIRST_FLAG_CODE = 256 };

static void __attribute__((format(printf, 1, 0))) complain(const char *format, va_list arguments)
{
	char message[4096], shown[4 * sizeof(message)];
	struct writer out = writer_fixed(shown, sizeof(shown));

	vsnprintf(message, sizeof(message), format, arguments);
	escape_terminal(&out, message);
	fflush(stdout);
	fprintf(stderr, "heapledger: %s\n", shown);
}

void cli_warn(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain(format, arguments);
	va_end(arguments);
}

int cli_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain(format, arguments);
	va_end(arguments);
	return STATUS_FAILED;
}

int cli_misuse(const struct command *command, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain(format, arguments);
	va_end(arguments);
	fprintf(stderr, "Try 'heapledger %s%s--help'.\n", command ? command->name : "",
		command ? " " : "");
	return STATUS_USAGE;
}

bool flag_number(const struct invocation *call, int position, long least, long most, long *number)
{
	const char *text = call->values[position];
	char *end;

	if (!text)
		return true;
	*number = strtol(text, &end, 10);
	if (end > text && !*end && *number >= least && *number <= most)
		return true;
	cli_misuse(call->command, "--%s takes a whole number from %ld to %ld, not '%s'",
		   call->command->flags[position].name, least, most, text);
	return false;
}

int cli_find_word(const char *const *words, const char *word)
{
	for (int i = 0; word && words[i]; i++)
		if (!strcmp(words[i], word))
			return i;
	return -1;
}

bool cli_use_colour(FILE *stream)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
	int fd = stream == stderr ? STDERR_FILENO : fileno(stream); /* see streams_prepare */

	return isatty(fd) && !(no_colour && *no_colour) && terminal &&
	       strcmp(terminal, "dumb") != 0;
}

void *cli_must(void *allocation)
{
	if (!allocation)
		exit(cli_fail("out of memory"));
	return allocation;
}

static void print_flag(const struct flag *flag)
{
	int column = printf("  --%s %s", flag->name, or_blank(flag->argument));

	for (const char *word = flag->help; *word; word += strspn(word, " ")) {
		int length = (int)strcspn(word, " ");

		if (column + 1 + length > HELP_COLUMNS ||
		    (word == flag->help && column >= FLAG_COLUMNS))
			column = printf("\n") - 1;
		column += printf("%*s%.*s", column < FLAG_COLUMNS ? FLAG_COLUMNS - column : 1, "",
				 length, word);
		word += length;
	}
	putchar('\n');
}

void cli_print_help(const struct command *command)
{
	const char *lead = "Usage:";

	for (const char *form = command->usage; form; lead = "      ") {
		const char *end = strchrnul(form, '\n');

		printf("%s heapledger %s %.*s\n", lead, command->name, (int)(end - form), form);
		form = *end ? end + 1 : NULL;
	}
	printf("\n%s\nOptions:\n", command->details);
	for (const struct flag *flag = command->flags; flag && flag->name; flag++)
		print_flag(flag);
	print_flag(&(struct flag){ "help", NULL, "show this help" });
	printf("\nExamples:\n%s", command->examples);
}

static int run_with_operands(struct invocation *call)
{
	const struct command *command = call->command;

	if (call->operand_count < command->min_operands)
		return cli_misuse(command, "too few arguments: the form is 'heapledger %s %.*s'",
				  command->name, (int)strcspn(command->usage, "\n"),
				  command->usage);
	if (command->max_operands >= 0 && call->operand_count > command->max_operands)
		return cli_misuse(command, "unexpected argument '%s'",
				  call->operands[command->max_operands]);
	return command->run(call);
}

/* An SQL query may start with a comment, which getopt would take for a flag. */
static void blank_sql_comments(int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		if (!strncmp(argv[i], "--", 2) && strchr(argv[i], '\n') &&
		    isspace((unsigned char)argv[i][2]))
			memset(argv[i], ' ', strcspn(argv[i], "\n"));
}

int cli_run(const struct command *command, int argc, char **argv)
{
	struct option options[MAX_FLAGS + 2] = { { "help", no_argument, NULL, 'h' } };
	struct invocation call = { .command = command };
	int code;

	for (int i = 0; command->flags && command->flags[i].name && i < MAX_FLAGS; i++)
		options[i + 1] = (struct option){ command->flags[i].name,
						  command->flags[i].argument ? required_argument :
									       no_argument,
						  NULL, FIRST_FLAG_CODE + i };
	if (!command->flags_end_at_operand)
		blank_sql_comments(argc, argv);
	while ((code = getopt_long(argc, argv, command->flags_end_at_operand ? "+:h" : ":h",
				   options, NULL)) != -1) {
		if (code == 'h') {
			cli_print_help(command);
			return STATUS_OK;
		}
		if (code == ':')
			return cli_misuse(command, "%s needs a value", argv[optind - 1]);
		if (code == '?' && optopt && optopt < FIRST_FLAG_CODE)
			return cli_misuse(command, "%s has no option -%c", command->name, optopt);
		if (code == '?')
			return cli_misuse(command, "%s has no option %s", command->name,
					  argv[optind - 1]);
		call.is_repeated[code - FIRST_FLAG_CODE] =
			call.values[code - FIRST_FLAG_CODE] != NULL;
		call.values[code - FIRST_FLAG_CODE] = or_blank(optarg);
	}
	call.operands = argv + optind;
	call.operand_count = argc - optind;
	return run_with_operands(&call);
}

void cli_print_heading(FILE *stream, const char *format, ...)
{
	bool colour = cli_use_colour(stream);
	va_list arguments;

	fputs(colour ? "\033[1m" : "", stream);
	va_start(arguments, format);
	vfprintf(stream, format, arguments);
	va_end(arguments);
	fputs(colour ? "\033[m\n" : "\n", stream);
}
