/*
 * Finds records by key: a binary tree steered by the bits of the key's hash. It needs no table
 * and no rebalancing. Look-ups take no lock; there is one inserter at a time, and no removal.
 */
#pragma once

#include "ledger/records.h"

struct index_key {
	enum record_kind kind;
	uint32_t words[3];
	const char *text; /* names only, in case two hashes are equal */
};

/* The key's record, or 0. */
ref index_find(const struct ledger *ledger, _Atomic ref *root, const struct index_key *key);

void index_set_key(struct record *record, const struct index_key *key);

/* Adds a record that has this key, which the tree does not hold yet. */
void index_insert(struct ledger *ledger, _Atomic ref *root, const struct index_key *key, ref at);
