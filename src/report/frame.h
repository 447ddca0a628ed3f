/* A frame and a call stack, as every view sees them. report/stacks.h has what is done with them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A file whose code is in a call stack. */
struct module_row {
	const char *module;   /* its path, as the process knew it */
	const char *build_id; /* in hexadecimal; NULL if the file has none */
	/* These two tell builds apart where there is no build id, and are null otherwise. */
	int64_t file_bytes;
	int64_t file_mtime_ns;
};

enum runtime { RUNTIME_NATIVE, RUNTIME_PYTHON, RUNTIME_JIT, RUNTIMES };

/* Whose code a frame is, from the most to the least worth blaming. See report/user_frame.h. */
enum frame_role {
	ROLE_UNDECIDED,
	ROLE_APPLICATION,
	ROLE_PACKAGE,	  /* a script that was installed, as in site-packages or node_modules */
	ROLE_STANDARD,	  /* a script in the standard library of Python, node or Java */
	ROLE_INTERPRETER, /* CPython, V8 or the JVM itself */
	ROLE_LIBRARY,	  /* the standard libraries of C, C++ and Rust */
	ROLE_ALLOCATOR,	  /* malloc, operator new, and thin wrappers such as xmalloc */
};

/*
 * One place in the code. The stacks of a snapshot share their frames, so each is named only once.
 * Text that is not known is NULL.
 */
struct frame {
	const struct module_row *module; /* NULL for Python, and for code made at run time */
	/* Within a call instruction: its address in the ELF file, or else in the process. */
	uint64_t offset;
	const char *function;	   /* as it is shown */
	const char *full_function; /* with template arguments and parameters */
	const char *symbol;	   /* as the linker knows it */
	const char *file;
	const char *directory;	    /* of the compilation, to which `file` may be relative */
	struct frame *inlined_into; /* the next frame at the same address, or NULL */
	void *note;		    /* for the one view that has the snapshot; NULL at first */
	int line;		    /* 0 if not known */
	enum runtime runtime;
	enum frame_role role; /* read it with frame_role() */
	bool is_searched;     /* its names have been looked for */
	bool lacks_file;      /* a file that would have given it names was not found */
	uint32_t index;	      /* in the snapshot's frame_set; the same for all at one address */
};

/* One call stack in one pool and event. Id 0 is "(other)", which has no frames. */
struct call_stack {
	int64_t id; /* never used twice in a process */
	const char *pool;
	const char *event_name;
	/* Of the frame that is charged. They are null until stack_charge() has run. */
	const char *function;
	const char *file;
	int64_t line;
	/* One for each address, innermost first, from the allocator's caller on. */
	struct frame **frames;
	size_t depth;
	const struct frame *charged; /* read it with stack_charge() */
	size_t charged_depth;
};

struct snapshot;

/* The distinct frames of a snapshot, and who finds their names when they are first needed. */
struct frame_set {
	struct frame **list; /* by index */
	size_t count;
	struct frame_slot *slots; /* a hash table of twice the list's capacity */
	size_t capacity;
	/* These may be NULL. The second reads which function of `called` the caller's code calls.
	 */
	void (*find_names)(struct snapshot *snapshot, struct frame *frame);
	const struct frame *(*find_called)(struct snapshot *snapshot, const struct frame *caller,
					   const struct module_row *called);
	void *namer; /* their state */
};
