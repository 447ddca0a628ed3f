#include "preload/sample/python_frames.h"

#include <string.h>

#include "ledger/registry.h"
#include "preload/state/config.h"
#include "recorder/stack_index.h"

const struct python *_Atomic python_in_use;
_Atomic bool python_is_permanent;
void (*_Atomic python_with_gil)(struct process *process, const struct python *python);

static bool is_still_loaded(const struct python *python)
{
	struct image image;

	if (image_hold_code(python->loop_start, &image) != IMAGE_HELD)
		return false;
	bool is_same = python_loop_of(image.map) == python->loop_start;

	image_release(&image);
	return is_same;
}

static void warn_of_build(struct process *process, unsigned long version)
{
	char name[40] = "a Python before 3.9";

	if (version)
		writer_print(name, sizeof(name), "this build of Python %lu.%lu.%lu", version >> 24,
			     version >> 16 & 0xff, version >> 8 & 0xff);
	process_warn(
		process, "python",
		"%s is not known, so stacks lack its frames and its small objects are not sampled; the releases from 3.9 to 3.14 are known",
		name);
}

/* A description is never changed or freed, since another thread may be using it. */
void python_frames_note_module(struct process *process, const struct image *image)
{
	const struct python *known = python_in_use;

	if (!config.options.python || !python_is_in(image->map) ||
	    (known && is_still_loaded(known)))
		return;
	struct python *python = os_map(sizeof(*python));

	if (!python)
		return;
	python_describe(image, python);
	if (!python->layout)
		warn_of_build(process, python->version);
	if (python->layout && atomic_compare_exchange_strong(&python_in_use, &known, python))
		python_is_permanent = !image->holders;
	else
		os_unmap(python, sizeof(*python));
}

struct merge {
	struct process *process;
	struct scratch *scratch;
	size_t native_depth;
	size_t taken, depth; /* of the native frames, and of the merged ones */
};

static void put(struct merge *merge, frame_t frame)
{
	if (merge->depth < WALK_ADDRESSES)
		merge->scratch->merged[merge->depth++] = frame;
}

static void take_native_frames(struct merge *merge, size_t end)
{
	for (; merge->taken < end; merge->taken++)
		put(merge, merge->scratch->addresses[merge->taken]);
}

static frame_t frame_of(struct process *process, struct scratch *scratch,
			const struct python_frame *frame)
{
	struct function_record *model = &scratch->model.function;
	char *end = stpcpy(stpcpy(model->text, frame->function) + 1, frame->file) + 1;

	_Static_assert(PYTHON_FUNCTION_BYTES + PYTHON_FILE_BYTES <= FUNCTION_TEXT_BYTES,
		       "both fit");
	model->record.key[FUNCTION_CAPACITY] = (uint32_t)(end - model->text);
	return frame_of_source(registry_function(process_ledger(process), model), frame->line);
}

struct stack_handle python_frames_stack_of_reused(struct process *process, ref pool, ref event)
{
	struct scratch *scratch = process_take_scratch(process);

	if (!scratch)
		return (struct stack_handle){ 0 };
	frame_t frame = frame_of(
		process, scratch,
		&(struct python_frame){ .function = PYTHON_REUSED_FUNCTION, .file = "<CPython>" });

	process_give_scratch(process, scratch);
	return stack_index_find(&process->recorder.stacks,
				&(struct stack_key){ pool, event, STACK_OF_OBJECT, .frames = &frame,
						     .depth = 1, .is_complete = true });
}

static void add_frame(struct merge *merge, size_t native, frame_t frame)
{
	take_native_frames(merge, native);
	merge->taken += merge->taken == native && merge->taken < merge->native_depth;
	put(merge, frame);
}

static bool add_known_frame(uint64_t place, size_t native, void *context)
{
	struct merge *merge = context;
	uint64_t frame;

	if (!process_recall(merge->process,
			    process_code_key(merge->process, MEMO_PYTHON_FRAME, place), &frame))
		return false;
	add_frame(merge, native, frame);
	return true;
}

static void add_new_frame(const struct python_frame *frame, void *context)
{
	struct merge *merge = context;
	frame_t named = frame_of(merge->process, merge->scratch, frame);

	process_remember(merge->process,
			 process_code_key(merge->process, MEMO_PYTHON_FRAME, frame->place), named);
	add_frame(merge, frame->native, named);
}

/* While its code is on this thread's stack, the interpreter cannot be unloaded. */
const struct python *python_frames_running(const struct walk *walk)
{
	const struct python *python = python_in_use;

	/* A signal may have stopped the interpreter while it was changing its frames or allocators.
	 */
	for (size_t i = 0; !walk->has_crossed_signal && i < walk->depth; i++)
		if (python_has_code_at(python, walk->addresses[i]))
			return python_is_permanent || is_still_loaded(python) ? python : NULL;
	return NULL;
}

void python_frames_add(struct process *process, const struct python *python,
		       struct scratch *scratch, struct walk *walk)
{
	struct native_stack native = { walk->addresses, walk->stack_pointers, walk->depth,
				       walk->is_copy && python_is_permanent };
	struct merge merge = { process, scratch, walk->depth, 0, 0 };
	struct python_visitor visitor = { add_known_frame, add_new_frame, &merge,
					  2 * WALK_ADDRESSES };

	if (python_read_frames(python, &native, &visitor) && python_with_gil)
		python_with_gil(process, python);
	take_native_frames(&merge, walk->depth);
	walk->depth = merge.depth;
	memcpy(walk->addresses, scratch->merged, merge.depth * sizeof(frame_t));
}
