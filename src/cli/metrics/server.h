/* Serves scrapes over HTTP. */
#pragma once

#include <sys/socket.h>

#include "cli/metrics/scrape.h"

struct listen_address {
	struct sockaddr_storage socket;
	socklen_t length;
};

/* PORT, HOST:PORT or [HOST]:PORT. No name is looked up, and no host means loopback. */
bool server_parse_address(const char *text, struct listen_address *address);

/* Runs until SIGINT or SIGTERM. Returns the exit status. */
int server_run(const struct listen_address *address, struct scraper *scraper);
