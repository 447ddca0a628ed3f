#include "cli/common/table.h"

#include <sys/ioctl.h>

#include "cli/common/cli.h"

int table_terminal_width(FILE *stream)
{
	struct winsize terminal;

	return ioctl(fileno(stream), TIOCGWINSZ, &terminal) == 0 ? terminal.ws_col : 0;
}

void table_print(FILE *stream, struct text_table *table)
{
	struct writer out = writer_growing(table->arena);

	table->colour = cli_use_colour(stream);
	text_table_write(&out, table);
	fputs(cli_must(table->arena->failed ? NULL : out.text), stream);
}
