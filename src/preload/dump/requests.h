#pragma once

#include "preload/state/process.h"

/*
 * Does what is pending in the ledger. The caller is outside the allocator and holds no lock.
 * Returns false if it should try again at its next call.
 */
bool requests_serve(struct process *process);
