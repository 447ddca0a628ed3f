#pragma once

#include "cli/tree/members.h"

/* Fills pss_bytes for the members that have rss_bytes, as far as it can be read. */
void pss_read(struct tree *tree);
