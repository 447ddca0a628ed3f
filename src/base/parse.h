/* Reads words, numbers, sizes and signals. No heap and no locale: safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In any case of letters. */
bool is_word(const char *text, const char *word);

/* Returns what follows the digits, or NULL if there are none or too many. */
const char *parse_number(const char *text, int64_t *value);

/* 65536, 64k, 64KiB, 1.5G. Every unit is a power of 1024. */
bool parse_size(const char *text, int64_t *bytes);

/* 10, USR1, SIGUSR1 or RTMIN+3. Returns 0 for any other text. */
int64_t parse_signal_name(const char *name);
