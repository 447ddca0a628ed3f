/* The account of threads that chose none: the effective Unix user, at the host's name. */
#pragma once

#include "preload/state/process.h"

/* Looks at who the process is now, and moves its threads to that account. */
void account_follow_user(struct process *process);
