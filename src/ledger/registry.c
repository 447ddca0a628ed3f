#include "ledger/registry.h"

#include <string.h>

#include "ledger/index.h"

/* How to make a record that is missing. */
struct record_spec {
	const void *initial;	 /* what follows its `struct record` is copied */
	size_t extra_bytes;	 /* of `initial`, after its struct */
	_Atomic uint32_t *count; /* of such records, if they are limited */
	uint32_t limit;
	enum degraded_flag degraded_flag;
};

static ref find(struct ledger *ledger, const struct index_key *key)
{
	return index_find(ledger, &ledger->index, key);
}

/*
 * Two threads may make the same record at once. The one that is not in the index stays empty, and
 * if readers would show it, it is withdrawn.
 */
static ref enter_in_index(struct ledger *ledger, const struct index_key *key,
			  const struct record_spec *spec, ref at)
{
	struct record *record = ledger_at(ledger, at);
	ref first = index_insert(ledger, &ledger->index, key, at);

	if (first != at && key->kind == RECORD_ROW)
		record->key[ROW_SCOPE] = SCOPE_WITHDRAWN;
	if (first != at && key->kind == RECORD_HANDOFF)
		record->key[HANDOFF_FROM] = 0;
	if (first == at && spec->count)
		++*spec->count;
	return first;
}

static ref intern(struct ledger *ledger, const struct index_key *key,
		  const struct record_spec *spec)
{
	ref at = find(ledger, key);

	if (at)
		return at;
	if (spec->count && *spec->count >= spec->limit) {
		ledger_mark_degraded(ledger, spec->degraded_flag);
		return 0;
	}
	at = ledger_reserve(ledger, key->kind, spec->extra_bytes);
	if (!at)
		return 0;
	struct record *record = ledger_at(ledger, at);
	size_t bytes = view_record_bytes(key->kind) + spec->extra_bytes;

	if (spec->initial)
		memcpy(record + 1, (const struct record *)spec->initial + 1,
		       bytes - sizeof(*record));
	index_set_key(record, key);
	ledger_touch(ledger, at, bytes);
	if (key->kind < RECORD_FRAMES)
		ledger_publish(ledger, at);
	return enter_in_index(ledger, key, spec, at);
}

/* Keys a record by its first word, and by a hash of some bytes. */
static struct index_key key_by_hash(enum record_kind kind, uint32_t first, const void *bytes,
				    size_t length)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
	return (struct index_key){ kind, { first, (uint32_t)hash, (uint32_t)(hash >> 32) }, NULL };
}

/* Copies the text into `initial`, which the returned key points into. */
static struct index_key name_key(enum name_kind kind, const char *text, struct name *initial)
{
	size_t length = strnlen(text, NAME_BYTES - 1);
	struct index_key key = key_by_hash(RECORD_NAME, kind, text, length);

	key.text = memcpy(initial->text, text, length);
	return key;
}

static ref intern_name(struct ledger *ledger, enum name_kind kind, const char *text, bool is_global)
{
	struct name initial = { .is_global = is_global };
	struct index_key key = name_key(kind, text, &initial);
	struct record_spec spec = { .initial = &initial };

	if (kind != NAME_POOL && kind != NAME_EVENT)
		return intern(ledger, &key, &spec);
	/* The limit is one higher to leave room for OVERFLOW_NAME. */
	spec.count = &ledger->name_counts[kind];
	spec.limit = 1 + (kind == NAME_POOL ? LIMIT_POOLS : LIMIT_EVENTS);
	spec.degraded_flag = kind == NAME_POOL ? DEGRADED_POOLS : DEGRADED_EVENTS;
	ref at = intern(ledger, &key, &spec);

	if (at)
		return at;
	return kind == NAME_POOL ? ledger->overflow_pool : ledger->overflow_event;
}

ref registry_name(struct ledger *ledger, enum name_kind kind, const char *text)
{
	return intern_name(ledger, kind, text, false);
}

ref registry_event(struct ledger *ledger, const char *text, bool is_global)
{
	return intern_name(ledger, NAME_EVENT, text, is_global);
}

static ref find_name(struct ledger *ledger, enum name_kind kind, const char *text)
{
	struct name initial = { 0 };
	struct index_key key = name_key(kind, text, &initial);

	return find(ledger, &key);
}

static ref intern_account(struct ledger *ledger, const char *user, const char *host,
			  const struct record_spec *spec)
{
	struct index_key key = { .kind = RECORD_ACCOUNT,
				 .words = { registry_name(ledger, NAME_USER, user),
					    registry_name(ledger, NAME_HOST, host) } };

	return key.words[ACCOUNT_USER] && key.words[ACCOUNT_HOST] ? intern(ledger, &key, spec) : 0;
}

ref registry_account(struct ledger *ledger, const char *user, const char *host)
{
	struct record_spec limited = { .count = &ledger->account_count,
				       .limit = LIMIT_ACCOUNTS,
				       .degraded_flag = DEGRADED_ACCOUNTS };
	struct index_key key = { .kind = RECORD_ACCOUNT,
				 .words = { find_name(ledger, NAME_USER, user),
					    find_name(ledger, NAME_HOST, host) } };
	ref at = find(ledger, &key);

	/* Past the limit, not even the names are kept: they would fill the ledger. */
	if (!at && !(ledger->view.header->degraded_flags & DEGRADED_ACCOUNTS))
		at = intern_account(ledger, user, host, &limited);
	return at ? at :
		    intern_account(ledger, OVERFLOW_NAME, OVERFLOW_NAME,
				   &(struct record_spec){ 0 });
}

ref registry_row(struct ledger *ledger, uint32_t scope, ref subject, ref event)
{
	struct index_key key = { .kind = RECORD_ROW, .words = { scope, subject, event } };

	return intern(ledger, &key, &(struct record_spec){ 0 });
}

static ref intern_route(struct ledger *ledger, ref pool, ref account, ref event, ref total)
{
	struct index_key key = { .kind = RECORD_ROUTE, .words = { pool, account, event } };
	ref subjects[SCOPES] = { [SCOPE_POOL] = pool, [SCOPE_ACCOUNT] = account };
	struct route initial = { .total = total };
	ref at = find(ledger, &key);

	if (at)
		return at;
	if (account) {
		const struct record *names = ledger_at(ledger, account);

		subjects[SCOPE_USER] = names->key[ACCOUNT_USER];
		subjects[SCOPE_HOST] = names->key[ACCOUNT_HOST];
	}
	for (enum scope scope = 0; scope < (account ? SCOPES : SCOPE_ACCOUNT); scope++) {
		initial.rows[scope] = registry_row(ledger, scope, subjects[scope], event);
		if (!initial.rows[scope])
			return 0;
	}
	return intern(ledger, &key, &(struct record_spec){ .initial = &initial });
}

ref registry_route(struct ledger *ledger, ref pool, ref account, ref event)
{
	ref total = intern_route(ledger, pool, account, 0, 0);

	return total && event ? intern_route(ledger, pool, account, event, total) : total;
}

ref registry_handoff(struct ledger *ledger, ref from_pool, ref to_pool)
{
	struct index_key key = { .kind = RECORD_HANDOFF, .words = { from_pool, to_pool } };

	return intern(ledger, &key, &(struct record_spec){ 0 });
}

ref registry_inherited(struct ledger *ledger, ref pool, ref event)
{
	struct index_key key = { .kind = RECORD_INHERITED, .words = { pool, event } };

	/* The rows are listed even if the child never allocates in them. */
	if (!registry_route(ledger, pool, 0, event))
		return 0;
	return intern(ledger, &key, &(struct record_spec){ 0 });
}

ref registry_common_bucket(struct ledger *ledger, ref route)
{
	struct index_key key = { .kind = RECORD_BUCKET, .words = { [BUCKET_ROUTE] = route } };
	struct bucket initial = { .generation = 1, .is_common = true };

	return intern(ledger, &key, &(struct record_spec){ .initial = &initial });
}

frame_t registry_module(struct ledger *ledger, const struct module_record *model)
{
	uint32_t capacity = model->record.key[MODULE_PATH_CAPACITY];
	struct index_key key = key_by_hash(RECORD_MODULE, capacity, &model->record + 1,
					   sizeof(*model) - sizeof(model->record) + capacity);

	key.words[MODULE_HASH] = key.words[1] ^ key.words[2];
	key.words[MODULE_BUILD_ID_LENGTH] = model->record.key[MODULE_BUILD_ID_LENGTH];
	key.text = model->path;
	ref at = intern(
		ledger, &key,
		&(struct record_spec){ model, capacity, &ledger->module_count, LIMIT_MODULES, 0 });
	uint32_t serial =
		at ? ((const struct record *)ledger_at(ledger, at))->serial : LIMIT_MODULES;

	return serial < LIMIT_MODULES ? (frame_t)(serial + 1) << FRAME_OFFSET_BITS : 0;
}

ref registry_function(struct ledger *ledger, const struct function_record *model)
{
	uint32_t capacity = model->record.key[FUNCTION_CAPACITY];
	struct index_key key = key_by_hash(RECORD_FUNCTION, capacity, model->text, capacity);
	ref at = find(ledger, &key);

	if (at || ledger->function_bytes >= LIMIT_FUNCTION_BYTES)
		return at;
	ledger->function_bytes += (uint32_t)ROUND_UP(sizeof(*model) + capacity, LEDGER_UNIT_BYTES);
	return intern(ledger, &key,
		      &(struct record_spec){ .initial = model, .extra_bytes = capacity });
}
