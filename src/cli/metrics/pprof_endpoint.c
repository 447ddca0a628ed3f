#include "cli/metrics/pprof_endpoint.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "cli/profile/pprof.h"
#include "cli/target/target.h"
#include "ledger/view.h"
#include "report/stack_text.h"

enum { CHOICES_BYTES = 4096 };

struct request {
	int64_t pid;
	enum stack_figure figure;
	FILE *out;
	unsigned status;
	size_t running;
	struct writer choices;
};

static void count_process(struct target *target, void *context)
{
	struct request *request = context;
	char command[NAME_BYTES + 1] = "";

	if (!target_is_alive(target))
		return;
	request->running++;
	request->pid = target_pid(target);
	memcpy(command, target_view(target)->header->command, NAME_BYTES);
	writer_format(&request->choices, "\n  ?pid=%ld  ", request->pid);
	escape_terminal(&request->choices, command);
}

static unsigned write_profile(const struct request *request, struct target *target)
{
	struct profile profile = { .origin.snapshot.omitted = OMIT_HISTORY | OMIT_ACCOUNTS };

	if (!target_read(target, &profile.origin.snapshot)) {
		fprintf(request->out, "The ledger of process %ld cannot be read.\n", request->pid);
		return MHD_HTTP_INTERNAL_SERVER_ERROR;
	}
	const char *absence = stack_text_absence(&profile.origin.snapshot);

	if (absence) {
		fprintf(request->out, "Process %ld has no call stacks: %s.\n", request->pid,
			absence);
	} else {
		profile_add_ledger(&profile, target);
		pprof_write(&profile, request->figure, PPROF_GO_TYPES, request->out);
	}
	profile_release(&profile);
	return absence ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK;
}

static void write_if_chosen(struct target *target, void *context)
{
	struct request *request = context;

	if (!request->status && target_pid(target) == request->pid && target_is_alive(target))
		request->status = write_profile(request, target);
}

unsigned pprof_endpoint_write(const char *pid, enum stack_figure figure, FILE *out)
{
	char choices[CHOICES_BYTES];
	struct request request = { .figure = figure,
				   .out = out,
				   .choices = writer_fixed(choices, sizeof(choices)) };

	if (pid && !target_is_pid(pid)) {
		fputs("The parameter pid takes a number.\n", out);
		return MHD_HTTP_BAD_REQUEST;
	}
	if (pid)
		request.pid = strtol(pid, NULL, 10);
	else
		target_each_ledger(count_process, &request);
	if (request.running > 1) {
		fprintf(out, "%zu processes have a ledger. Add one of these to the URL:%s%s\n",
			request.running, choices, request.choices.cut ? "..." : "");
		return MHD_HTTP_BAD_REQUEST;
	}
	target_each_ledger(write_if_chosen, &request);
	if (request.status)
		return request.status;
	fprintf(out, "No running process%s has a ledger that this server reads.\n",
		pid ? " with that pid" : "");
	return MHD_HTTP_NOT_FOUND;
}
