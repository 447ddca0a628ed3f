#include "cli/attach/copies.h"

#include <string.h>

#include "base/os.h"
#include "base/texts.h"
#include "cli/common/array.h"
#include "cli/os/pages.h"
#include "cli/trace/resume.h"
#include "cli/trace/tracer.h"

enum { USED_STACK_BYTES = 64 << 10, CHUNK_WORDS = 32 << 10 };

struct search {
	struct remote *remote;
	const struct attach_request *request;
	uint64_t used_stack_top;
	uint64_t *places;
	size_t count;
	int64_t pause_ns;
};

static bool switch_word(const struct attach_request *request, uint64_t *word)
{
	for (int i = 0; i < SWITCHED_FUNCTIONS; i++) {
		if (*word == request->from[i]) {
			*word = request->to[i];
			return true;
		}
	}
	return false;
}

/* The library's own copies lead on to the allocator. */
static bool is_in_library(const struct attach_request *request, uint64_t address)
{
	return address >= request->library_start && address < request->library_end;
}

static void search_pages(void *context, uint64_t start, uint64_t end)
{
	static uint64_t words[CHUNK_WORDS];
	struct search *search = context;

	for (size_t bytes; start < end; start += bytes) {
		bytes = end - start < sizeof(words) ? end - start : sizeof(words);
		if (!remote_read(search->remote, start, words, bytes))
			continue;
		for (uint64_t *word = words, at = start; at < start + bytes;
		     at += sizeof(*word), word++)
			if (switch_word(search->request, word) &&
			    !is_in_library(search->request, at) &&
			    search->used_stack_top - at > USED_STACK_BYTES)
				array_add(search->places, search->count, at);
	}
}

/* Each word is read again, since the program may have changed it. */
static bool pause_and_switch(void *context, struct refusal *why)
{
	struct search *search = context;
	struct remote *remote = search->remote;
	int64_t start_ns = os_clock_ns(CLOCK_MONOTONIC);
	uint64_t word;
	bool is_stopped = remote_stop_all(remote, why);

	for (size_t i = 0; is_stopped && i < search->count; i++)
		if (remote_read(remote, search->places[i], &word, sizeof(word)) &&
		    switch_word(search->request, &word))
			remote_write(remote, search->places[i], &word, sizeof(word));
	for (size_t i = 0; is_stopped && i < remote->thread_count; i++) {
		struct registers *registers = &remote->threads[i].registers;
		uint64_t words[sizeof(registers->general) / sizeof(word)];
		bool has_copy = false;

		memcpy(words, &registers->general, sizeof(words));
		for (size_t at = 0; at < ARRAY_LENGTH(words); at++)
			has_copy |= words[at] != registers->pc &&
				    switch_word(search->request, &words[at]);
		if (!has_copy || is_in_library(search->request, registers->pc))
			continue;
		memcpy(&registers->general, words, sizeof(words));
		registers_set(remote->threads[i].tid, registers);
	}
	resume_all(remote);
	search->pause_ns = os_clock_ns(CLOCK_MONOTONIC) - start_ns;
	return is_stopped;
}

int64_t copies_switch(struct remote *remote, const struct attach_request *request,
		      uint64_t used_stack_top)
{
	struct search search = { remote, request, .used_stack_top = used_stack_top };
	struct pagemap pagemap = pages_open(remote->directory);
	struct refusal why;

	pagemap.skips_swap = true;
	pagemap.on_run = search_pages;
	pagemap.context = &search;
	remote_reread_regions(remote);
	for (size_t i = 0; i < remote->regions.count; i++) {
		const struct region *region = &remote->regions.list[i];

		if (region->is_writable && !region->is_shared &&
		    (!starts_with(region->name, "/dev/") || starts_with(region->name, "/dev/shm/")))
			pages_count(&pagemap, region, region->start, region->end);
	}
	pages_close(&pagemap);
	if (search.count && !tracer_run(pause_and_switch, &search, &why))
		cli_warn("process %d has copied the address of malloc or free, and calls through "
			 "the copies are not switched: %s",
			 remote->pid, why.text);
	free(search.places);
	return search.pause_ns;
}
