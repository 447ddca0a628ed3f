/* Usage: alarms RUNS. Prints the table of the rule's errors that docs/explain.md has. */
#include <stdio.h>
#include <stdlib.h>

#include "trend/synthetic.h"

int main(int argc, char **argv)
{
	long runs = argc == 2 ? atol(argv[1]) : 0;

	if (runs <= 0)
		return 2;
	for (const struct family *family = families; family->name; family++) {
		struct errors errors = synthetic_errors(family, runs);

		printf("| %s | %.1f%% |", family->name,
		       100.0 * (double)errors.verdicts / (double)runs);
		if (family->leaks)
			printf(" %.1f%% |", 100.0 * (double)errors.rates / (double)runs);
		putchar('\n');
	}
	return 0;
}
