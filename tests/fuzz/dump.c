/* Whatever a JSON dump holds, it is either printed or refused with a reason. */
#include "cli/target/dump.h"

#include <sys/mman.h>
#include <unistd.h>

#include "fuzzer.h"
#include "outputs.h"

static void read_each(const struct dump *dump)
{
	for (size_t i = 0; i < dump->count; i++) {
		struct snapshot snapshot = { 0 };
		struct writer why = writer_growing(&snapshot.arena);

		if (dump_read(dump, i, &snapshot, &why))
			write_outputs(&snapshot);
		else if (!why.length)
			abort();
		snapshot_release(&snapshot);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("dump", 0);
	struct dump dump = { 0 };
	char reason[512];
	struct writer why = writer_fixed(reason, sizeof(reason));

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	if (dump_load(&dump, fd, &why))
		read_each(&dump);
	else if (!why.length)
		abort();
	dump_release(&dump);
	close(fd);
	return 0;
}
