#include "cli/page/recording.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/common/proc.h"
#include "cli/page/document.h"
#include "cli/page/excerpt.h"
#include "cli/page/flame.h"
#include "cli/page/timeline.h"
#include "cli/target/target.h"

enum {
	SHORTEST_INTERVAL_MS = 10,
	LONGEST_INTERVAL_MS = 1000,
	INTERVALS_IN_ELAPSED = 100,
	REST_PER_WORK = 10, /* a huge ledger is read less often, and takes a tenth of a core */

	/* Over glibc, the allocator's figures cost the program a walk through its free lists. */
	FIRST_REQUEST_MS = 1000,
	LONGEST_REQUEST_GAP_MS = 10 * 60 * 1000,

	FIRST_SAVE_MS = 2000,
	LONGEST_SAVE_GAP_MS = 60 * 1000,
};

struct profile {
	char *path; /* NULL if there is none */
	int64_t unix_ms;
	int64_t live_bytes; /* at the sample that first listed it */
	json_t *flame;	    /* NULL until it is read */
};

struct recording {
	struct timeline *timeline;
	int64_t sample_count;
	int64_t start_unix_ms;
	int64_t last_unix_ms;
	int64_t elapsed_ms;
	int64_t work_ms; /* that the last sample took */
	int64_t next_request_ms;
	int64_t next_save_ms;
	json_t *ending; /* NULL unless the wait status is known */

	json_t *last;
	json_t *highest;
	int64_t highest_bytes;

	/* The one written at exit often shows little, and must not push out a fuller one. */
	struct profile newest_profile;
	struct profile fullest_profile; /* unless that is the newest */
};

bool recording_check_path(const char *path)
{
	return document_check_path(path);
}

struct recording *recording_new(void)
{
	struct recording *recording = cli_must(calloc(1, sizeof(*recording)));

	recording->timeline = timeline_new();
	recording->next_request_ms = FIRST_REQUEST_MS;
	recording->next_save_ms = FIRST_SAVE_MS;
	return recording;
}

static void profile_release(struct profile *profile)
{
	free(profile->path);
	json_decref(profile->flame);
	*profile = (struct profile){ 0 };
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	json_decref(recording->ending);
	json_decref(recording->last);
	json_decref(recording->highest);
	profile_release(&recording->newest_profile);
	profile_release(&recording->fullest_profile);
	free(recording->timeline);
	free(recording);
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
	return value < least ? least : value > most ? most : value;
}

/* The reverse of human_time. */
static int64_t parse_time_ms(const char *text, int64_t otherwise)
{
	struct tm date = { 0 };
	const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S.", &date) : NULL;

	return rest ? timegm(&date) * 1000 + clamp(strtol(rest, NULL, 10), 0, 999) : otherwise;
}

/* When the clock is set back, the recording goes on from where it was. */
static void advance_time(struct recording *recording, const struct snapshot *snapshot)
{
	int64_t unix_ms = parse_time_ms(snapshot->time, recording->last_unix_ms);

	if (!recording->sample_count)
		recording->start_unix_ms = unix_ms;
	else if (unix_ms > recording->last_unix_ms)
		recording->elapsed_ms += unix_ms - recording->last_unix_ms;
	recording->last_unix_ms = unix_ms;
}

/* What only /proc/PID/root leads to goes with the process, so it cannot wait for the page. */
static json_t *read_if_out_of_reach(const char *path, int64_t running_pid)
{
	struct profile_place place;

	place_find(&place, path, running_pid, NULL);
	return *place.root || strcmp(place.path, path) != 0 ? flame_read(&place) : NULL;
}

static void note_profile(struct recording *recording, const struct snapshot *snapshot,
			 int64_t running_pid)
{
	const struct table *table = &snapshot->tables[TABLE_PROFILES];
	const struct profile_row *rows = table->rows;
	struct profile *newest = &recording->newest_profile, *fullest = &recording->fullest_profile;
	int64_t live_bytes = snapshot_global(snapshot)->current_bytes;

	if (!table->count || (newest->path && !strcmp(rows[table->count - 1].path, newest->path)))
		return;
	if (newest->live_bytes > fullest->live_bytes) {
		profile_release(fullest);
		*fullest = *newest;
	} else {
		profile_release(newest);
	}
	if (fullest->live_bytes <= live_bytes)
		profile_release(fullest);
	*newest = (struct profile){
		.path = cli_must(strdup(rows[table->count - 1].path)),
		.unix_ms = parse_time_ms(rows[table->count - 1].time, recording->last_unix_ms),
		.live_bytes = live_bytes,
		.flame = read_if_out_of_reach(rows[table->count - 1].path, running_pid),
	};
}

void recording_add(struct recording *recording, const struct snapshot *snapshot, int64_t pid)
{
	bool is_running = pid && snapshot->reason && !strcmp(snapshot->reason, "live");
	int64_t live_bytes = snapshot_global(snapshot)->current_bytes;

	advance_time(recording, snapshot);
	timeline_add(recording->timeline, recording->elapsed_ms, snapshot,
		     is_running ? proc_resident_bytes(pid) : FIGURE_NULL);
	json_decref(recording->last);
	recording->last = excerpt_of(snapshot);
	if (!recording->highest || live_bytes >= recording->highest_bytes) {
		json_decref(recording->highest);
		recording->highest = json_incref(recording->last);
		recording->highest_bytes = live_bytes;
	}
	note_profile(recording, snapshot, is_running ? pid : 0);
	recording->sample_count++;
}

bool recording_sample(struct recording *recording, struct target *target)
{
	int64_t start_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct snapshot snapshot = { 0 };
	bool is_read = target_read(target, &snapshot);

	if (is_read)
		recording_add(recording, &snapshot, target_pid(target));
	snapshot_release(&snapshot);
	recording->work_ms = (os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / 1000000;

	if (recording->elapsed_ms >= recording->next_request_ms && target_is_alive(target)) {
		target_ask_for_allocator_stats(target, 0);
		recording->next_request_ms =
			recording->elapsed_ms +
			clamp(3 * recording->elapsed_ms, 0, LONGEST_REQUEST_GAP_MS);
	}
	return is_read;
}

void recording_never_ask(struct recording *recording)
{
	recording->next_request_ms = INT64_MAX;
}

int recording_interval_ms(const struct recording *recording)
{
	int64_t interval_ms = clamp(recording->elapsed_ms / INTERVALS_IN_ELAPSED,
				    SHORTEST_INTERVAL_MS, LONGEST_INTERVAL_MS);

	return (int)clamp(recording->work_ms * REST_PER_WORK, interval_ms, INT32_MAX);
}

static void list_profile(json_t *list, struct profile *profile)
{
	struct profile_place place;

	if (!profile->path)
		return;
	if (!profile->flame) {
		place_find(&place, profile->path, 0, NULL);
		profile->flame = flame_read(&place);
	}
	json_array_append_new(list,
			      json_pack("{ss sI sO}", "path", profile->path, "unix_ms",
					(json_int_t)profile->unix_ms, "flame", profile->flame));
}

static json_t *recording_to_json(struct recording *recording)
{
	json_t *data = cli_must(json_object()), *profiles = cli_must(json_array());

	list_profile(profiles, &recording->newest_profile);
	list_profile(profiles, &recording->fullest_profile);
	json_object_set_new(data, "version", json_string(HEAPLEDGER_VERSION));
	json_object_set_new(data, "start_unix_ms", json_integer(recording->start_unix_ms));
	json_object_set_new(data, "sample_count", json_integer(recording->sample_count));
	json_object_set_new(data, "timeline", timeline_to_json(recording->timeline));
	json_object_set(data, "ending", recording->ending ? recording->ending : json_null());
	json_object_set(data, "last", recording->last);
	json_object_set(data, "highest",
			recording->highest == recording->last ? json_null() : recording->highest);
	json_object_set_new(data, "profiles", profiles);
	return data;
}

bool recording_write_page(struct recording *recording, const char *path)
{
	if (!recording->sample_count) {
		cli_fail("there is no page '%s': no figures were recorded", path);
		return false;
	}
	json_t *data = recording_to_json(recording);
	bool is_written = document_write(path, data);

	json_decref(data);
	return is_written;
}

void recording_save_if_due(struct recording *recording, const char *path)
{
	if (recording->elapsed_ms < recording->next_save_ms)
		return;
	recording_write_page(recording, path);
	recording->next_save_ms =
		recording->elapsed_ms + clamp(recording->elapsed_ms, 0, LONGEST_SAVE_GAP_MS);
}

void recording_set_wait_status(struct recording *recording, int wait_status)
{
	int number = WTERMSIG(wait_status);

	recording->ending = WIFSIGNALED(wait_status) ?
				    json_pack("{si ss?}", "signal", number, "signal_name",
					      sigabbrev_np(number)) :
				    json_pack("{si}", "status", WEXITSTATUS(wait_status));
}
