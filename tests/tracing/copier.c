/* copier PID long|short HOLD_MS [ADDRESS...] copies a process, and prints what it got as JSON. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/trace/copy.h"

static void print_word(const struct process_copy *copy, uint64_t address)
{
	uint64_t word;
	bool is_in_span = false;

	for (size_t i = 0; i < copy->span_count; i++)
		is_in_span |= address >= copy->spans[i].start && address < copy->spans[i].end;
	if (is_in_span && process_copy_read(copy, address, &word, sizeof(word)) == sizeof(word))
		printf("%lu", word);
	else
		printf("null");
}

static void print_thread(const struct process_copy *copy, const struct copied_thread *thread)
{
	const struct region *stack = regions_find(&copy->regions, thread->stack_pointer);

	printf("{\"name\": \"%s\", \"inner_tid\": %ld, \"tls\": %lu, \"has_stack\": %d, \"words\": [",
	       thread->name, thread->inner_tid, thread->thread_pointer,
	       stack && stack->is_writable);
	for (size_t i = 0; i < thread->word_count; i++)
		printf("%s%lu", i ? "," : "", thread->words[i]);
	printf("]}");
}

int main(int count, char **words)
{
	struct copy_options options = { .allows_long_pause = !strcmp(words[2], "long") };
	struct process_copy copy;
	struct refusal why;

	if (!process_copy_take(atol(words[1]), &options, &copy, &why))
		return fputs(why.text, stderr), 1;
	usleep(atoi(words[3]) * 1000);
	printf("{\"pause_ms\": %.2f, \"threads\": [", (double)copy.pause_ns / 1e6);
	for (size_t i = 0; i < copy.thread_count; i++) {
		printf("%s", i ? "," : "");
		print_thread(&copy, &copy.threads[i]);
	}
	bool has_forked = false;

	for (size_t i = 0; i < copy.span_count; i++)
		has_forked |= !copy.spans[i].saved && !copy.spans[i].region->is_shared;
	printf("], \"has_forked\": %s, \"values\": [", has_forked ? "true" : "false");
	for (int i = 4; i < count; i++) {
		printf("%s", i > 4 ? "," : "");
		print_word(&copy, strtoull(words[i], NULL, 0));
	}
	printf("]}\n");
	if (!process_copy_release(&copy, &why))
		return fputs(why.text, stderr), 1;
	return 0;
}
