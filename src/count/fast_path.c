#include "count/fast_path.h"

void fast_path_open(struct fast_path *path, const struct ledger *ledger,
		    struct active_bucket active)
{
	struct meter *own = active.meter, *total = &active.thread->total;
	const int64_t none = -(INT64_C(1) << 61);
	amount net = bucket_net(active.bucket);

	path->active = active;
	path->own_offset = own->top - own->room - net;
	path->total_offset = total->top - total->room - net;
	path->most = net + amount_min(own->room, total->room);
	path->least = net - amount_min(own->span - own->room, total->span - total->room);
	path->ceiling = ledger->notes_each_peak ?
				path->most :
				net + amount_min(meter_unused(own), meter_unused(total));
	/*
	 * These values make every count_try function fail, so that their callers need not check
	 * whether the fast path is open.
	 */
	total->room = (amount){ none, none };
	total->span = 2 * total->room;
}

void fast_path_close(const struct fast_path *path)
{
	amount net = bucket_net(path->active.bucket);

	meter_set_level(path->active.meter, net + path->own_offset);
	meter_set_level(&path->active.thread->total, net + path->total_offset);
}
