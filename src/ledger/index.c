#include "ledger/index.h"

#include <string.h>

static bool has_key(const struct record *record, const struct index_key *key)
{
	if (record->kind != key->kind)
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(key->words); i++)
		if (record->key[i] != key->words[i])
			return false;
	return !key->text ||
	       !strcmp(key->kind == RECORD_NAME ? ((const struct name *)record)->text :
						  ((const struct module_record *)record)->path,
		       key->text);
}

/* Returns the key's record or 0. Sets `link` to the pointer that holds it, or that would. */
static ref descend(const struct ledger *ledger, _Atomic ref **link, const struct index_key *key)
{
	uint64_t path = key->kind;

	for (size_t i = 0; i < ARRAY_LENGTH(key->words); i++)
		path = (path ^ path >> 29 ^ key->words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	for (;; path <<= 1) {
		ref at = atomic_load_explicit(*link, memory_order_acquire);

		if (!at)
			return 0;
		struct record *record = ledger_at(ledger, at);

		if (has_key(record, key))
			return at;
		*link = &record->branch[path >> 63];
	}
}

ref index_find(const struct ledger *ledger, _Atomic ref *root, const struct index_key *key)
{
	return descend(ledger, &root, key);
}

void index_set_key(struct record *record, const struct index_key *key)
{
	for (size_t i = 0; i < ARRAY_LENGTH(key->words); i++)
		atomic_store_explicit(&record->key[i], key->words[i], memory_order_relaxed);
}

ref index_insert(struct ledger *ledger, _Atomic ref *root, const struct index_key *key, ref at)
{
	struct record *record = ledger_at(ledger, at);

	for (size_t i = 0; i < ARRAY_LENGTH(record->branch); i++)
		atomic_store_explicit(&record->branch[i], 0, memory_order_relaxed);
	for (;;) {
		_Atomic ref *link = root;
		ref found = descend(ledger, &link, key);

		if (found || atomic_compare_exchange_strong(link, &found, at))
			return found ? found : at;
	}
}
