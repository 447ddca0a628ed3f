#include "cli/common/commands.h"
#include "cli/metrics/server.h"

enum { FLAG_LISTEN, FLAG_SAMPLE_EVERY, FLAG_MAX_ROWS, FLAG_MAX_PROCESSES, FLAG_SAMPLE, FLAG_COUNT };
enum { LARGEST_SETTING = 1000000 };

static const struct flag flags[FLAG_COUNT + 1] = {
	[FLAG_LISTEN] = { "listen", "ADDRESS",
			  "serve /metrics over HTTP on a PORT of 127.0.0.1, or on IP:PORT" },
	[FLAG_SAMPLE_EVERY] = { "sample-every", "SECONDS",
				"ask a process for its allocator's figures when they are this old, "
				"or never with 0 (default 300)" },
	[FLAG_MAX_ROWS] = { "max-rows", "N",
			    "name a process's first N pools, pool and event pairs, and handoffs; "
			    "the rest share (other) (default 200)" },
	[FLAG_MAX_PROCESSES] = { "max-processes", "N",
				 "export only the N oldest processes (default 500)" },
	[FLAG_SAMPLE] = { "sample", NULL,
			  "also get the figures that may stall a program: glibc's, and the kernel's PSS of a large process" },
};

static int run(const struct invocation *call)
{
	struct scraper scraper = { .max_processes = 500,
				   .max_rows = 200,
				   .stats_every_seconds = 300,
				   .insists = call->values[FLAG_SAMPLE] != NULL };
	const char *listen = call->values[FLAG_LISTEN];
	struct listen_address address;
	int status = STATUS_OK;

	if (!flag_number(call, FLAG_SAMPLE_EVERY, 0, LARGEST_SETTING,
			 &scraper.stats_every_seconds) ||
	    !flag_number(call, FLAG_MAX_ROWS, 0, LARGEST_SETTING, &scraper.max_rows) ||
	    !flag_number(call, FLAG_MAX_PROCESSES, 1, LARGEST_SETTING, &scraper.max_processes))
		return STATUS_USAGE;
	if (listen && !server_parse_address(listen, &address))
		return cli_misuse(call->command,
				  "--listen takes a port, or an IP address and a port, as in 9747, "
				  "0.0.0.0:9747 or [::1]:9747, not '%s'",
				  listen);
	if (listen)
		status = server_run(&address, &scraper);
	else
		scrape_print(&scraper, stdout);
	exposition_release(&scraper.last);
	outside_release(&scraper.outside);
	return status;
}

const struct command metrics_command = {
	.name = "metrics",
	.usage = "[--listen ADDRESS] [OPTION...]",
	.summary = "print or serve Prometheus metrics",
	.details =
		"Prints Prometheus metrics for every running process whose ledger you may read,\n"
		"by program, pid, pool and event. With --listen, serves them until it is stopped,\n"
		"and also heap profiles at /debug/pprof/heap and /debug/pprof/allocs, which take\n"
		"?pid=N where there are several processes.\n",
	.examples = "  heapledger metrics --listen 9747\n"
		    "  go tool pprof -top 'http://127.0.0.1:9747/debug/pprof/heap?pid=4121'\n"
		    "  heapledger metrics > heapledger.tmp && mv heapledger.tmp heapledger.prom\n",
	.flags = flags,
	.run = run,
};
