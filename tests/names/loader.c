/*
 * For each argument, loads that plugin, has it allocate, and unloads it if the argument begins with
 * a minus. The nth plugin holds n MiB. Then it waits for the end of its input.
 */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		int unloads = argv[i][0] == '-';
		void *plugin = dlopen(argv[i] + unloads, RTLD_NOW);
		void *(*run)(size_t) = plugin ? dlsym(plugin, "plugin_run") : NULL;

		if (!run || !run((size_t)i << 20) || (unloads && dlclose(plugin) != 0))
			return 1;
	}
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
