/* The heap profiles that `go tool pprof` fetches from /debug/pprof. */
#pragma once

#include <stdio.h>

#include "report/line_ranking.h"

/*
 * Writes the profile of the running process with that pid, or of the only one if `pid` is NULL.
 * It knows the same processes as a scrape. Returns an HTTP status; unless that is 200, it has
 * written the reason as text instead.
 */
unsigned pprof_endpoint_write(const char *pid, enum stack_figure figure, FILE *out);
