#include "report/charge.h"

#include <string.h>

#include "base/texts.h"
#include "report/user_frame.h"

/* A Python frame, or a JIT frame that is known to be of a script and not a stub of its runtime. */
static bool is_script(const struct snapshot *snapshot, const struct frame *frame)
{
	return frame->runtime != RUNTIME_NATIVE && frame_role(snapshot, frame) < ROLE_INTERPRETER;
}

static void charge_script(const struct snapshot *snapshot, struct call_stack *stack)
{
	for (size_t depth = 0; depth < stack->depth; depth++) {
		const struct frame *frame = stack->frames[depth];

		if (is_script(snapshot, frame) &&
		    (!stack->charged || frame->role < stack->charged->role)) {
			stack->charged = frame;
			stack->charged_depth = depth;
		}
	}
}

/* In a stripped library, a wrapper such as sqlite3Malloc calls on through a function with no name.
 */
static bool serves_wrapper(const struct snapshot *snapshot, const struct call_stack *stack,
			   size_t depth)
{
	struct frame *const *frames = stack->frames + depth;

	return !frames[0]->function && depth + 1 < stack->depth &&
	       frames[1]->module == frames[0]->module &&
	       frame_role(snapshot, frames[1]) == ROLE_ALLOCATOR;
}

/* It stops at the first frame that will do, so that the modules further out need not be read. */
static void charge_native(const struct snapshot *snapshot, struct call_stack *stack)
{
	for (size_t depth = 0; depth < stack->depth; depth++) {
		for (const struct frame *frame = stack->frames[depth]; frame;
		     frame = frame->inlined_into) {
			if (frame_role(snapshot, frame) < ROLE_LIBRARY &&
			    !serves_wrapper(snapshot, stack, depth)) {
				stack->charged = frame;
				stack->charged_depth = depth;
				return;
			}
		}
	}
	stack->charged = frame_named(snapshot, stack->frames[0]);
	stack->charged_depth = 0;
}

const struct frame *stack_charge(const struct snapshot *snapshot, const struct call_stack *shared)
{
	struct call_stack *stack = (struct call_stack *)shared;

	if (!stack->depth && !stack->function)
		stack->function = stack->id ? "(unknown)" : "(other)";
	if (stack->charged || !stack->depth)
		return stack->charged;
	charge_script(snapshot, stack);
	if (!stack->charged)
		charge_native(snapshot, stack);
	const struct frame *frame = stack->charged;
	char text[FRAME_ADDRESS_BYTES];

	/* A dump may have a name for the stack and none for its frames. */
	if (!frame->function && stack->function)
		return frame;
	stack->function = frame->function ? frame->function :
					    arena_text((struct arena *)&snapshot->arena,
						       frame_function(frame, text));
	stack->file = frame->file;
	stack->line = frame->line ? frame->line : FIGURE_NULL;
	return frame;
}

struct frame_walk frame_walk_from_charged(const struct snapshot *snapshot,
					  const struct call_stack *stack)
{
	const struct frame *charged = stack_charge(snapshot, stack);
	struct frame_walk walk = { snapshot, stack, NULL, stack->charged_depth };

	if (charged && charged != stack->frames[walk.depth])
		for (walk.frame = stack->frames[walk.depth]; walk.frame->inlined_into != charged;)
			walk.frame = walk.frame->inlined_into;
	return walk;
}

/* The native code that a script's call ended in, and the first and last script on the way. */
static void show_called_by_script(struct shown_frames *shown, const struct snapshot *snapshot,
				  const struct call_stack *stack)
{
	const struct frame *native = NULL, *inner = NULL, *outer = NULL;

	for (size_t depth = 0; depth < stack->charged_depth; depth++) {
		for (const struct frame *frame = stack->frames[depth]; frame;
		     frame = frame->inlined_into) {
			if (is_script(snapshot, frame)) {
				inner = inner ? inner : frame;
				outer = frame;
			} else if (!inner && frame_role(snapshot, frame) == ROLE_APPLICATION &&
				   (!native || (!native->function && frame->function))) {
				native = frame;
			}
		}
	}
	if (native)
		shown->list[shown->count++] = native;
	if (inner != outer)
		shown->list[shown->count++] = inner;
	if (outer)
		shown->list[shown->count++] = outer;
}

static void show_called_by_native(struct shown_frames *shown, const struct snapshot *snapshot,
				  const struct call_stack *stack)
{
	const struct frame *called = frame_walk_from_charged(snapshot, stack).frame;
	const struct frame *inner =
		!called && stack->charged_depth ? stack->frames[stack->charged_depth - 1] : NULL;

	if (inner && stack->charged->module && inner->module != stack->charged->module &&
	    snapshot->frames.find_called)
		called = snapshot->frames.find_called((struct snapshot *)snapshot, stack->charged,
						      inner->module);
	if (inner && !called)
		for (called = frame_named(snapshot, inner); called->inlined_into;)
			called = called->inlined_into;
	if (called && called->function && frame_role(snapshot, called) == ROLE_LIBRARY)
		shown->list[shown->count++] = called;
}

/* Callers that are less worth blaming than the charged frame would push the others out of view. */
static bool is_telling_caller(const struct snapshot *snapshot, const struct frame *charged,
			      const struct frame *frame)
{
	if (is_script(snapshot, charged))
		return is_script(snapshot, frame) && frame->role <= charged->role;
	if (frame_role(snapshot, charged) >= ROLE_LIBRARY)
		frame_named(snapshot, frame);
	else if (frame_role(snapshot, frame) >= ROLE_LIBRARY)
		return false;
	return !is_same_text(frame->function, "_start");
}

struct shown_frames stack_shown(const struct snapshot *snapshot, const struct call_stack *stack,
				size_t most)
{
	const struct frame *charged = stack_charge(snapshot, stack), *frame = charged;
	struct shown_frames shown = { 0 };

	if (!charged)
		return shown;
	if (is_script(snapshot, charged))
		show_called_by_script(&shown, snapshot, stack);
	else
		show_called_by_native(&shown, snapshot, stack);
	shown.charged = shown.count;
	shown.list[shown.count++] = charged;
	most = shown.charged + (most < MOST_SHOWN ? most : MOST_SHOWN);
	for (size_t depth = stack->charged_depth; shown.count < most;) {
		if (frame->runtime == RUNTIME_NATIVE && frame == shown.list[shown.count - 1] &&
		    is_same_text(frame->function, "main"))
			break;
		if (!frame->inlined_into && ++depth == stack->depth)
			break;
		frame = frame->inlined_into ? frame->inlined_into : stack->frames[depth];
		if (is_telling_caller(snapshot, charged, frame))
			shown.list[shown.count++] = frame;
	}
	return shown;
}

const struct frame *stack_thread_function(const struct snapshot *snapshot,
					  const struct call_stack *stack)
{
	const struct frame *found = NULL;

	if (!stack->pool || strcmp(stack->pool, STD_THREAD_POOL) != 0 ||
	    stack_table(snapshot, stack) == TABLE_MAPPINGS ||
	    ((const struct stack_row *)stack)->complete != 1)
		return NULL;
	for (size_t depth = stack->depth; depth && !found; depth--)
		for (const struct frame *frame = stack->frames[depth - 1]; frame;
		     frame = frame->inlined_into)
			if (frame_role(snapshot, frame) < ROLE_LIBRARY)
				found = frame;
	return found && found->function ? found : NULL;
}

bool stack_lacks_names(const struct snapshot *snapshot, const struct call_stack *stack)
{
	for (size_t depth = 0; depth < stack->depth; depth++)
		if (frame_named(snapshot, stack->frames[depth])->lacks_file)
			return true;
	return false;
}

const char *stack_jit_remedy(const struct snapshot *snapshot, const struct call_stack *stack)
{
	const struct frame *charged = stack_charge(snapshot, stack);
	bool has_jit = false, has_node = false, has_java = false;

	if (!charged || is_script(snapshot, charged))
		return NULL;
	for (size_t depth = 0; depth < stack->depth; depth++) {
		const struct frame *frame = stack->frames[depth];
		bool is_in_node = module_is(frame->module, "node libnode. ");

		/* Interpreted JavaScript has no code of its own, and shows only V8's trampoline. */
		if (frame->runtime == RUNTIME_JIT || is_in_node)
			has_jit |= frame_named(snapshot, frame)->function ?
					   is_same_text(frame->function,
							"Builtins_InterpreterEntryTrampoline") :
					   !is_in_node;
		has_node |= is_in_node;
		has_java |= module_is(frame->module, "libjvm. libjava. libzip. libnio. ");
	}
	if (has_jit && has_java)
		return "To see the Java method, start the JVM with -XX:+PreserveFramePointer, and run 'jcmd PID Compiler.perfmap' before you look.";
	if (has_jit && has_node)
		return "To see the JavaScript function, start node with --perf-basic-prof --interpreted-frames-native-stack.";
	return NULL;
}

bool mapping_is_python_arena(const struct mapping_row *mapping)
{
	enum { ARENA_BYTES = 256 << 10 };

	return mapping->stack.depth && module_is_python(mapping->stack.frames[0]->module) &&
	       !strcmp(mapping->kind, "anonymous") && mapping->mapped_bytes % ARENA_BYTES == 0;
}
