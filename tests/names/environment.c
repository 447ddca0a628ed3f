/* Grows by setenv, which keeps every value that it was ever given. */
#include <stdio.h>
#include <stdlib.h>

static __attribute__((noinline)) void configure(int round)
{
	char value[1000];

	snprintf(value, sizeof(value), "%0999d", round);
	if (setenv("ROUND", value, 1) != 0) /* the growth */
		abort();
}

int main(void)
{
	for (int round = 0; round < 1000; round++)
		configure(round);
	puts("ready");
	fflush(stdout);
	return getchar() != EOF;
}
