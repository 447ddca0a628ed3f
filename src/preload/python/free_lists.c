#include "preload/python/free_lists.h"

bool python_holds_main_gil(const struct python *python)
{
	enum { INTERPRETER_WORD = 2 };
	const uintptr_t *state = (const uintptr_t *)python->current_state();

	return !python->layout->is_free_threaded && state &&
	       state[INTERPRETER_WORD] == python->main_interpreter();
}

/* From 3.14, the list's link takes the place of the count, which never has these bits. */
static bool is_unreferenced(const struct python *python, uintptr_t count)
{
	return !count || (python->layout->minor >= 14 && (uint16_t)(count >> 32));
}

bool python_is_in_free_list(const struct python *python, const void *block, size_t size)
{
	enum { FLOAT_BYTES = 24, COLLECTOR_WORDS = 2 };
	const struct python_layout *layout = python->layout;
	const uintptr_t *words = block, *container = words + COLLECTOR_WORDS;

	/* Before 3.14, the link takes the place of a float's type. */
	if (size == FLOAT_BYTES)
		return is_unreferenced(python, words[0]) &&
		       (layout->minor < 14 || words[1] == python->float_type);
	if (size == layout->keys.bytes && (words[1] & 0xffffff) == layout->keys.shape)
		return is_unreferenced(python, words[0]);
	return is_unreferenced(python, container[0]) &&
	       (container[1] == python->dict_type || container[1] == python->list_type ||
		container[1] == python->tuple_type);
}
