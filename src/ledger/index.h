/*
 * Finds records by key: a binary tree steered by the bits of the key's hash. It needs no table
 * and no rebalancing. Any thread may look up or insert, and nothing is removed.
 */
#pragma once

#include "ledger/records.h"

struct index_key {
	enum record_kind kind;
	uint32_t words[3];
	const char *text; /* of a name or a module, in case two hashes are equal */
};

/* The key's record, or 0. */
ref index_find(const struct ledger *ledger, _Atomic ref *root, const struct index_key *key);

void index_set_key(struct record *record, const struct index_key *key);

/* Adds a record that has this key, and returns it. If the tree has one already, returns that. */
ref index_insert(struct ledger *ledger, _Atomic ref *root, const struct index_key *key, ref at);
