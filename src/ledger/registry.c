#include "ledger/registry.h"

#include <string.h>

#include "ledger/index.h"

/* How to make a record that is missing. */
struct record_spec {
	const void *initial; /* what follows its `struct record` is copied */
	uint32_t *count;     /* of such records, if they are limited */
	uint32_t limit;
	enum degraded_flag degraded_flag;
};

static ref make(struct ledger *ledger, const struct index_key *key, const struct record_spec *spec)
{
	if (spec->count && *spec->count >= spec->limit) {
		ledger_mark_degraded(ledger, spec->degraded_flag);
		return 0;
	}
	ref at = ledger_reserve(ledger, key->kind, 0);

	if (!at)
		return 0;
	struct record *record = ledger_at(ledger, at);

	if (spec->initial)
		memcpy(record + 1, (const struct record *)spec->initial + 1,
		       view_record_bytes(key->kind) - sizeof(*record));
	if (spec->count)
		++*spec->count;
	index_set_key(record, key);
	ledger_publish(ledger, at);
	index_insert(ledger, &ledger->index, key, at);
	return at;
}

static ref find(struct ledger *ledger, const struct index_key *key)
{
	return index_find(ledger, &ledger->index, key);
}

/* Whether making the record is sure to fail again, so that the lock need not be taken. */
static bool is_refused(const struct ledger *ledger, const struct record_spec *spec)
{
	return ledger->view.header->degraded_flags & spec->degraded_flag || ledger_is_full(ledger);
}

static ref intern(struct ledger *ledger, const struct index_key *key,
		  const struct record_spec *spec)
{
	ref at = find(ledger, key);

	if (at || is_refused(ledger, spec))
		return at;
	lock_take(&ledger->registry_lock);
	at = find(ledger, key);
	if (!at)
		at = make(ledger, key, spec);
	lock_release(&ledger->registry_lock);
	return at;
}

/* Copies the text into `initial`, which the returned key points into. */
static struct index_key name_key(enum name_kind kind, const char *text, struct name *initial)
{
	size_t length = strnlen(text, NAME_BYTES - 1);
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	memcpy(initial->text, text, length);
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ (unsigned char)text[i]) * UINT64_C(0x100000001b3);
	return (struct index_key){ RECORD_NAME,
				   { kind, (uint32_t)hash, (uint32_t)(hash >> 32) },
				   initial->text };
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
	struct record_spec limited = { NULL, &ledger->account_count, LIMIT_ACCOUNTS,
				       DEGRADED_ACCOUNTS };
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

ref registry_row(struct ledger *ledger, enum scope scope, ref subject, ref event)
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
