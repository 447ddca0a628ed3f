#include "ledger/request.h"

void request_slow_path_of_all(const struct ledger_view *view)
{
	struct thread *thread;

	view_each(view, RECORD_THREAD, thread)
		request_slow_path(thread);
}

void request_post(const struct ledger_view *view, unsigned requests)
{
	const unsigned switches = REQUEST_PROFILE_ON | REQUEST_PROFILE_OFF;

	if (requests & switches)
		view->header->requests_pending &= ~switches;
	view->header->requests_pending |= requests;
	request_slow_path_of_all(view);
}

bool request_is_pending(const struct ledger_view *view, unsigned requests)
{
	/* A request enters "serving" before it leaves "pending", so read them in this order. */
	return view->header->requests_pending & requests ||
	       view->header->requests_serving & requests;
}

unsigned request_take(const struct ledger_view *view, unsigned wanted)
{
	unsigned requests = view->header->requests_pending & wanted;

	view->header->requests_serving |= requests;
	view->header->requests_pending &= ~requests;
	return requests;
}

void request_finish(const struct ledger_view *view, unsigned requests)
{
	view->header->requests_serving &= ~requests;
}
