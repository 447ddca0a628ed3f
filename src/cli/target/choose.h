/* Chooses the ledger that the user means by a pid or by a program's name. */
#pragma once

#include "cli/target/locate.h"

#define TARGET_KINDS "a TARGET is a pid, a program's name, a ledger file or a JSON dump"

/* Opens the ledger of a running or dead process. Returns false after telling the user why not. */
bool choose_by_pid(const char *pid, struct located *chosen);

/* The same for a word that names no file. Other ledgers of that program are listed on stderr. */
bool choose_by_name(const char *program, struct located *chosen);
