/* Demangles each line of its input, as the library does. */
#include "preload/sys/demangle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
	char *line = NULL, name[4096];
	size_t capacity = 0;

	while (getline(&line, &capacity, stdin) > 0) {
		/* A copy of the exact size lets the sanitizer see a read past the end. */
		char *symbol = strndup(line, strcspn(line, "\n"));
		struct writer out = writer_fixed(name, sizeof(name));

		demangle(&out, symbol);
		puts(name);
		free(symbol);
	}
	free(line);
	return 0;
}
