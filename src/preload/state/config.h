/* What the library learns from its surroundings at the start. Forked children inherit it. */
#pragma once

#include <sys/types.h>

#include "base/options.h"
#include "ledger/records.h"

struct config {
	bool is_read;
	bool is_attached;   /* the library was loaded into a process that was already running */
	bool wants_profile; /* MALLOC_CONF asks for it */
	struct options options;
	char command[NAME_BYTES];
	char executable[NAME_BYTES]; /* differs from the command for a script */
	char login[NAME_BYTES];	     /* $USER, for a user that /etc/passwd does not list */
	char complaint[512];	     /* the first error in the options */
	char collect_path[OPTION_PATH_BYTES];
	int64_t collect_above_bytes;
};

extern struct config config;

/* Reads the environment once, and complains of bad options. Works before libc's constructor. */
void config_ensure(void);

/* The same for an attach, with these entries in place of the environment. */
void config_attach(const char *const *settings);

/* Notes the options in force in the ledger. */
void config_describe(struct ledger *ledger);
