#include "preload/python/interpreter.h"

#include <string.h>

#include "base/compiler.h"
#include "preload/sys/loader.h"

/* In a type, after the header that every object has. */
enum { BASIC_SIZE_AT = 16, DESTRUCTOR_AT = 32 };

bool python_is_in(const struct link_map *map)
{
	return loader_symbol(map, "PyEval_EvalFrameEx");
}

uintptr_t python_loop_of(const struct link_map *map)
{
	return (uintptr_t)loader_address(map, "_PyEval_EvalFrameDefault");
}

/* A program that names a library's variable has a copy of it, which is then the one in use. */
static uintptr_t variable(const struct link_map *map, const char *name)
{
	void *copy = loader_address(loader_first_module(), name);

	return (uintptr_t)(copy ? copy : loader_address(map, name));
}

/* Py_Version is new in 3.11. The two before it are known by a function that each brought. */
static unsigned long version_of(const struct link_map *map)
{
	const unsigned long *version = loader_address(map, "Py_Version");

	if (version)
		return *version;
	if (loader_symbol(map, "Py_NewRef"))
		return 0x030a00f0;
	return loader_symbol(map, "PyFrame_GetBack") ? 0x030900f0 : 0;
}

static const struct python_layout *layout_of(const struct link_map *map,
					     const struct python *python)
{
	/* Layouts may change until the first release candidate. */
	enum { LEVEL_MASK = 0xf0, CANDIDATE = 0xc0 };
	const struct python_layout *layout = python_layout_of(
		python->version >> 16 & 0xff, loader_symbol(map, "_Py_DecRefShared"));

	if (!layout || python->version >> 24 != 3 || (python->version & LEVEL_MASK) < CANDIDATE)
		return NULL;
	const size_t *size =
		(const size_t *)(python->code_type + layout->header_bytes + BASIC_SIZE_AT);

	/* The size tells a build with other fields, such as one with Py_TRACE_REFS. */
	return python->code_type && *size == layout->code.bytes ? layout : NULL;
}

/* Looks for the name, and for the private one that it had before 3.13. Counts what is missing. */
static void *function(const struct link_map *map, const char *name, const char *earlier,
		      int *missing)
{
	void *found = loader_address(map, name);

	if (!found && earlier)
		found = loader_address(map, earlier);
	*missing += !found;
	return found;
}

python_destructor *_Atomic *python_destructor_of(const struct python *python, uintptr_t type)
{
	return (void *)(type + python->layout->header_bytes + DESTRUCTOR_AT);
}

/* No symbol leads to a PyMethodDef, so it is searched for in the segment that has the types. */
static python_function **find_builtin(const struct image *image, const struct python *python,
				      const char *name)
{
	enum { NO_ARGUMENTS = 4 };
	const ElfW(Phdr) *data =
		image_segment_at(image, (uintptr_t)loader_address(image->map, "PyCode_Type"), PF_W);
	uintptr_t start = data ? image->bias + data->p_vaddr : 0,
		  end = data ? start + data->p_filesz : 0;
	struct method {
		const char *name;
		python_function *function;
		long flags;
	} * method;

	for (uintptr_t at = ROUND_UP(start, sizeof(long)); at + sizeof(*method) <= end;
	     at += sizeof(long)) {
		method = (struct method *)at;
		if (method->flags == NO_ARGUMENTS &&
		    python_has_code_at(python, (uintptr_t)method->function) &&
		    image_segment_at(image, (uintptr_t)method->name, PF_R) &&
		    !strcmp(method->name, name))
			return &method->function;
	}
	return NULL;
}

void python_describe(const struct image *image, struct python *python)
{
	const struct link_map *map = image->map;
	const ElfW(Sym) *loop = loader_symbol(map, "_PyEval_EvalFrameDefault");
	const ElfW(Phdr) *code = image_segment_at(image, python_loop_of(map), PF_X);
	int missing = !code;

	*python = (struct python){ .version = version_of(map),
				   .loop_start = python_loop_of(map),
				   .loop_bytes = loop ? loop->st_size : 0,
				   .code_start = code ? image->bias + code->p_vaddr : 0,
				   .code_bytes = code ? code->p_filesz : 0,
				   .code_type = variable(map, "PyCode_Type"),
				   .string_type = variable(map, "PyUnicode_Type"),
				   .bytes_type = variable(map, "PyBytes_Type"),
				   .dict_type = variable(map, "PyDict_Type"),
				   .list_type = variable(map, "PyList_Type"),
				   .tuple_type = variable(map, "PyTuple_Type"),
				   .float_type = variable(map, "PyFloat_Type") };
	python->own_state = function(map, "PyGILState_GetThisThreadState", NULL, &missing);
	python->current_state = function(map, "PyThreadState_GetUnchecked",
					 "_PyThreadState_UncheckedGet", &missing);
	python->newest_interpreter = function(map, "PyInterpreterState_Head", NULL, &missing);
	python->main_interpreter = function(map, "PyInterpreterState_Main", NULL, &missing);
	python->is_finalizing = function(map, "Py_IsFinalizing", "_Py_IsFinalizing", &missing);
	python->allocator_name = function(map, "_PyMem_GetCurrentAllocatorName", NULL, &missing);
	python->get_allocator = function(map, "PyMem_GetAllocator", NULL, &missing);
	python->set_allocator = function(map, "PyMem_SetAllocator", NULL, &missing);
	python->layout = missing ? NULL : layout_of(map, python);
	if (!python->layout)
		return;
	python->code_destructor = python_destructor_of(python, python->code_type);
	python->destroy_code = *python->code_destructor;
	python->print_statistics = find_builtin(image, python, "_debugmallocstats");
}
