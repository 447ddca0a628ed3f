/* Copes with standard streams that are closed or non-blocking. */
#pragma once

/* Call it first. It replaces stderr, which then has no fileno. */
void streams_prepare(void);

/* Lets the other ends of pipes notice when a child closes them. Keeps stdout if `path` is that. */
void streams_detach(const char *path);
