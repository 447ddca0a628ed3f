/* The page as a file. A function that returns false has told the user why. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Tries all that document_write needs, and leaves nothing behind. */
bool document_check_path(const char *path);

/*
 * Writes the files of web/ and the data as one file, which replaces an older one only when whole.
 */
bool document_write(const char *path, const json_t *data);

/* A JSON string of a text that may have been cut in the middle of a character. */
json_t *document_text(const char *text);
