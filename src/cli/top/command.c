#include <curses.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/os.h"
#include "base/writer.h"
#include "cli/common/commands.h"
#include "cli/top/screen.h"
#include "cli/top/terminal.h"

#define VIEW_NAMES "pools|threads|events|handoffs|allocator|accounts|stacks|mappings"

enum { FLAG_INTERVAL, FLAG_VIEW, FLAG_SORT, FLAG_FILTER, FLAG_SAMPLE, FLAG_TREE };
enum { SAMPLE_WAIT_MS = 50 };

/* A sample takes the allocator's locks, so it is asked for seldom, and only while it is shown. */
#define SAMPLE_INTERVAL_NS (5 * NS_PER_SECOND)

struct schedule {
	int64_t interval_ns;
	int64_t reading_due_ns;
	int64_t sample_due_ns;
	bool insists;
};

static bool is_reading(const struct ui_state *ui)
{
	return ui->poller.state == POLLER_RUNNING && !ui->paused;
}

static void read_if_due(struct ui_state *ui, struct schedule *schedule)
{
	int64_t now_ns = os_clock_ns(CLOCK_MONOTONIC);
	unsigned unneeded = view_omissions(ui_view(ui));

	if (poller_lacks(&ui->poller, unneeded)) {
		poller_advance(&ui->poller, unneeded);
		schedule->reading_due_ns = os_clock_ns(CLOCK_MONOTONIC) + schedule->interval_ns;
	}
	if (!is_reading(ui)) {
		/* Going on after a pause shows fresh figures at once. */
		schedule->reading_due_ns = 0;
		return;
	}
	if (ui->view == VIEW_ALLOCATOR && !ui->poller.is_tree &&
	    now_ns >= schedule->sample_due_ns) {
		bool is_answered =
			target_ask_allocator(ui->poller.target, schedule->insists, SAMPLE_WAIT_MS);

		/* Once answered, the figures are worth reading at once. */
		if (is_answered && !schedule->sample_due_ns)
			schedule->reading_due_ns = now_ns;
		schedule->sample_due_ns = now_ns + SAMPLE_INTERVAL_NS;
	}
	if (now_ns >= schedule->reading_due_ns) {
		poller_advance(&ui->poller, unneeded);
		/* Counted from the end, so that a huge ledger still leaves time for the keys. */
		schedule->reading_due_ns = os_clock_ns(CLOCK_MONOTONIC) + schedule->interval_ns;
	}
}

static bool terminal_is_gone(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	return poll(&input, 1, 0) > 0;
}

static void take_key(struct ui_state *ui, const struct schedule *schedule)
{
	int64_t left_ns = schedule->reading_due_ns - os_clock_ns(CLOCK_MONOTONIC);
	wint_t key;

	timeout(!is_reading(ui) ? -1 : left_ns < 0 ? 0 : (int)(left_ns / NS_PER_MS) + 1);
	int kind = get_wch(&key);

	if (kind != ERR)
		ui_press(ui, key, kind == KEY_CODE_YES);
	else
		ui->quitting = terminal_is_gone();
}

static int show(struct ui_state *ui, int64_t interval_ns, bool insists)
{
	struct schedule schedule = { interval_ns, ui->poller.latest->clock_ns + interval_ns, 0,
				     insists };
	/* Errors are collected, to be shown on the screen and printed again when top ends. */
	char errors[4096] = "";
	FILE *real_stderr = stderr;

	if (!terminal_open())
		return STATUS_FAILED;
	stderr = cli_must(fmemopen(errors, sizeof(errors) - 1, "w"));
	while (!ui->quitting) {
		read_if_due(ui, &schedule);
		ui_refresh(ui);
		fflush(stderr);
		screen_draw(ui, *errors ? errors : NULL);
		take_key(ui, &schedule);
	}
	fclose(stderr);
	stderr = real_stderr;
	terminal_close();
	fputs(errors, stderr);
	return ui->poller.state == POLLER_UNREADABLE ? STATUS_FAILED : STATUS_OK;
}

static int choose_order(const struct invocation *call, struct ui_state *ui, const char *title)
{
	const struct view *view = &views[ui->view];
	char known[256];
	struct writer out = writer_fixed(known, sizeof(known));

	for (const enum field *field = view->fields; *field; field++) {
		const char *name = view_title(view, *field);
		bool is_rate = strchr(name, '/') != NULL;

		/* A rate's "/s" may be left off; an amount of the same name comes first. */
		if (!strcasecmp(title, name) || (is_rate && strlen(title) == strlen(name) - 2 &&
						 !strncasecmp(title, name, strlen(title)))) {
			ui_pane(ui)->order = *field;
			return STATUS_OK;
		}
		writer_format(&out, "%s%s", out.length ? ", " : "", name);
	}
	return cli_misuse(call->command, "the view '%s' has no column '%s': it has %s", view->name,
			  title, out.length ? known : "none");
}

static int apply_flags(const struct invocation *call, struct ui_state *ui, int64_t *interval_ns)
{
	const char *interval = call->values[FLAG_INTERVAL], *view = call->values[FLAG_VIEW];
	const char *filter = call->values[FLAG_FILTER], *order = call->values[FLAG_SORT];
	char *end = NULL;
	double seconds = interval ? strtod(interval, &end) : 1;

	if ((end && *end) || !(seconds >= 0.1 && seconds <= 3600))
		return cli_misuse(call->command,
				  "--interval takes seconds from 0.1 to 3600, not '%s'", interval);
	*interval_ns = (int64_t)(seconds * NS_PER_SECOND);
	if (!view && call->values[FLAG_TREE])
		ui->view = VIEW_PROCESSES;
	while (view && strcasecmp(view, views[ui->view].name) != 0)
		if (++ui->view == VIEWS)
			return cli_misuse(call->command, "--view takes %s|processes, not '%s'",
					  VIEW_NAMES, view);
	if (ui->view == VIEW_PROCESSES && !call->values[FLAG_TREE])
		return cli_misuse(call->command, "the view 'processes' needs --tree");
	if (filter && !writer_print(ui_pane(ui)->filter, FILTER_BYTES, "%s", filter))
		return cli_misuse(call->command, "--filter takes at most %d bytes",
				  FILTER_BYTES - 1);
	return order ? choose_order(call, ui, order) : STATUS_OK;
}

static int run_top(const struct invocation *call)
{
	struct ui_state ui = { 0 };
	int64_t interval_ns = 0;

	ui_init(&ui);
	int status = apply_flags(call, &ui, &interval_ns);

	if (status != STATUS_OK)
		return status;
	const char *name = call->operands[0];
	bool is_tree = call->values[FLAG_TREE], insists = call->values[FLAG_SAMPLE];
	struct target *target = is_tree ? NULL : target_open(name, TARGET_READ);
	bool has_started = is_tree ? poller_start_tree(&ui.poller, name, insists) :
				     target && poller_start(&ui.poller, target);

	status = has_started ? show(&ui, interval_ns, insists) : STATUS_FAILED;
	ui_release(&ui);
	poller_stop(&ui.poller);
	target_close(target);
	return status;
}

static const struct flag flags[] = {
	[FLAG_INTERVAL] = { "interval", "SECONDS", "time between readings (default: 1)" },
	[FLAG_VIEW] = { "view", VIEW_NAMES,
			"the view to start in (default: pools); --tree adds processes, and starts there" },
	[FLAG_SORT] = { "sort", "COLUMN", "the column to sort that view by, such as growth" },
	[FLAG_FILTER] = { "filter", "TEXT", "show only that view's rows whose name holds TEXT" },
	[FLAG_SAMPLE] = { "sample", NULL,
			  "get glibc's figures and PSS even if that may stall the program" },
	[FLAG_TREE] = { "tree", NULL, "take the process with all its descendants" },
	{ 0 },
};

const struct command top_command = {
	.name = "top",
	.usage = "[OPTION...] TARGET",
	.summary = "watch a process's memory live",
	.details =
		"Shows who holds the memory now, how fast that grows and how much is allocated.\n"
		"It reads the ledger and never stops or signals the process. When the process\n"
		"ends, its last figures stay on the screen. Press ? for the keys and q to quit.\n",
	.examples = "  heapledger top 4121\n"
		    "  heapledger top --view threads --sort growth --filter worker 4121\n"
		    "  heapledger top --view stacks --sort trend 4121\n"
		    "  heapledger top --tree nginx\n"
		    "  heapledger top --interval 10 $(pidof mariadbd)\n",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.run = run_top,
};
