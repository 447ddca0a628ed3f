#include "clock.h"

#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define VARIABLE "SIMULATED_SECONDS="

enum { NS = 1000000000 };

static bool is_simulated;
static int64_t wall_start_ns, steady_start_ns;
static _Atomic int64_t passed_ns;

static int64_t real_ns(clockid_t clock)
{
	struct timespec now;

	syscall(SYS_clock_gettime, clock, &now);
	return now.tv_sec * NS + now.tv_nsec;
}

static int read_simulated(clockid_t clock, struct timespec *now)
{
	int64_t ns;

	if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
		ns = wall_start_ns + passed_ns;
	else if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE)
		ns = steady_start_ns + passed_ns;
	else
		ns = real_ns(clock);
	*now = (struct timespec){ ns / NS, ns % NS };
	return 0;
}

/* The library ignores an interposed clock_gettime, and looks in libc's own table of symbols. */
static int redirect_in_libc(struct dl_phdr_info *module, size_t size, void *context)
{
	ElfW(Sym) *symbols = NULL;
	const char *names = NULL;
	uintptr_t page = (uintptr_t)getpagesize();

	(void)size, (void)context;
	if (!strstr(module->dlpi_name, "/libc.so"))
		return 0;
	for (int i = 0; i < module->dlpi_phnum; i++) {
		const ElfW(Dyn) *entry = (void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);

		for (; module->dlpi_phdr[i].p_type == PT_DYNAMIC && entry->d_tag; entry++) {
			symbols = entry->d_tag == DT_SYMTAB ? (void *)entry->d_un.d_ptr : symbols;
			names = entry->d_tag == DT_STRTAB ? (void *)entry->d_un.d_ptr : names;
		}
	}
	/* The linker puts the names right after the symbols. */
	for (ElfW(Sym) *symbol = symbols; symbol && (const char *)(symbol + 1) <= names; symbol++) {
		if (strcmp(names + symbol->st_name, "clock_gettime") != 0)
			continue;
		if (mprotect((void *)((uintptr_t)&symbol->st_value / page * page), page,
			     PROT_READ | PROT_WRITE | PROT_EXEC))
			abort();
		symbol->st_value = (uintptr_t)read_simulated - module->dlpi_addr;
		is_simulated = true;
	}
	return 1;
}

static void start(int argc, char **argv, char **environment)
{
	int64_t seconds = 0;

	(void)argc, (void)argv;
	for (; *environment; environment++) {
		if (strncmp(*environment, VARIABLE, strlen(VARIABLE)) != 0)
			continue;
		/* libc's own conversions need its locale, which is not ready yet. */
		for (const char *at = *environment + strlen(VARIABLE); *at; at++)
			seconds = seconds * 10 + (*at - '0');
		dl_iterate_phdr(redirect_in_libc, NULL);
		if (!is_simulated)
			abort();
	}
	/* These come last, because the library hooks syscall, and then looks for the clock. */
	steady_start_ns = real_ns(CLOCK_MONOTONIC);
	wall_start_ns = real_ns(CLOCK_REALTIME) - seconds * NS;
}

__attribute__((section(".preinit_array"), used)) static typeof(start) *const start_first = start;

double clock_advance_to(double seconds)
{
	int64_t until_ns = steady_start_ns + (int64_t)(seconds * NS);

	if (is_simulated) {
		passed_ns = (int64_t)(seconds * NS);
		return seconds;
	}
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){ until_ns / NS, until_ns % NS }, NULL);
	return (double)(real_ns(CLOCK_MONOTONIC) - steady_start_ns) / NS;
}
