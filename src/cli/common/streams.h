/* Copes with standard streams that are closed or non-blocking. */
#pragma once

/* Call it first. It replaces stderr, which then has no fileno. */
void streams_prepare(void);

/*
 * Points stdin and stdout at /dev/null, so that the other end of a pipe notices when the child
 * closes it. Keeps stdout if `path` is that file.
 */
void streams_detach(const char *path);
