/* Lets stopped threads go on. If the stop has cut a transfer short, the thread does the rest first.
 */
#pragma once

#include "cli/trace/remote.h"

void resume_thread(const struct remote *remote, struct tracee *thread);

/* Call it after remote_stop_all, even if that fails. */
void resume_all(struct remote *remote);
