#include "report/user_frame.h"

#include <string.h>

#include "base/texts.h"
#include "base/writer.h"

/* Each list is of words that end in a space. */
static const char runtime_modules[] =
	"libc.so libc-2. ld-linux ld-2. libpthread libgcc_s.so libstdc++.so libc++.so libc++abi.so "
	"libstd- libjemalloc libtcmalloc libmimalloc libheapledger libnss_ ";
static const char interpreter_modules[] =
	"python libpython node libnode. libv8 libjvm. libjava. libjli. libnio. libzip. ";

/* A perf map does not say which jar a class is from, so only the best known are told apart. */
static const char java_standard[] = "java. javax. jdk. sun. com.sun. kotlin. scala. clojure. ";
static const char java_packages[] =
	"io.netty. io.grpc. org.apache. org.eclipse. org.springframework. com.google. com.fasterxml. ";

/*
 * A wrapper's name is a beginning, a stem and an ending, such as "g_", "malloc" and "0". The
 * beginnings are listed, since "leak_by_malloc" is the very function that the user looks for.
 */
static const char wrapper_beginnings[] =
	"x z s v xv xn x2 x2n xi ztry safe_ checked_ libc_ je_ mi_ tc_ g_ g_try_ my_ av_ uv__ "
	"ruby_x CRYPTO_ OPENSSL_ Perl_safesys sqlite3 sqlite3_ sqlite3Mem sqlite3Db PyMem_ "
	"PyMem_Raw PyObject_ jv_mem_ ngx_ ";
static const char wrapper_stems[] =
	"malloc calloc realloc zalloc valloc reallocarray memalign posix_memalign aligned_alloc "
	"mallocx rallocx strdup strndup wcsdup memdup asprintf Malloc Calloc Realloc ";
static const char wrapper_endings[] =
	"0 2 64 z _n 0_n _usable _internal _usable_internal Zero Raw RawNN _printf _vprintf ";
static const char other_wrappers[] =
	"pvalloc ngx_alloc g_slice_alloc g_slice_alloc0 jv_mem_alloc cxa_allocate_exception ";

static const char runtime_prefixes[] =
	"std:: __gnu_cxx:: __cxxabiv1:: hashbrown:: __rustc:: __rust_ __rdl_ __rg_ ";

/* C++ programs also have namespaces called alloc and core, so the module has to match too. */
static const char rust_prefixes[] =
	"alloc::alloc:: alloc::borrow:: alloc::boxed:: alloc::collections:: alloc::ffi:: "
	"alloc::fmt:: alloc::raw_vec:: alloc::rc:: alloc::slice:: alloc::str:: alloc::string:: "
	"alloc::sync:: alloc::vec:: core::alloc:: core::clone:: core::convert:: core::fmt:: "
	"core::iter:: core::ops:: core::option:: core::ptr:: core::result:: core::slice:: "
	"core::str:: ";

static const char rust_crates[] = "3std 4core 5alloc 9hashbrown 7__rustc ";

static bool starts_with_any(const char *text, const char *list)
{
	for (const char *end; (end = strchr(list, ' ')); list = end + 1)
		if (!strncmp(text, list, (size_t)(end - list)))
			return true;
	return false;
}

static bool is_listed(const char *word, size_t length, const char *list)
{
	for (const char *end; (end = strchr(list, ' ')); list = end + 1)
		if ((size_t)(end - list) == length && !memcmp(word, list, length))
			return true;
	return false;
}

static bool is_wrapper(const char *name, size_t length)
{
	for (; length && *name == '_'; length--)
		name++;
	for (const char *stem = wrapper_stems, *end; (end = strchr(stem, ' ')); stem = end + 1) {
		const char *found = memmem(name, length, stem, (size_t)(end - stem));

		if (!found)
			continue;
		size_t before = (size_t)(found - name), through = before + (size_t)(end - stem);

		if ((!before || is_listed(name, before, wrapper_beginnings)) &&
		    (through == length ||
		     is_listed(name + through, length - through, wrapper_endings)))
			return true;
	}
	return is_listed(name, length, other_wrappers);
}

/* Skips the return type of a C++ template: the name is the last word before the arguments. */
static const char *skip_return_type(const char *function)
{
	const char *name = function;
	int depth = 0;

	for (const char *at = function; *at; at++) {
		if (!depth && starts_with(at, "(anonymous namespace)"))
			at += strlen("(anonymous namespace)") - 1;
		else if (!depth && (*at == '(' || *at == '{' || starts_with(at, "operator")))
			break;
		else if (*at == '<' || *at == '[')
			depth++;
		else if (depth && (*at == '>' || *at == ']'))
			depth--;
		else if (!depth && *at == ' ' && at[1] != '[')
			name = at + 1;
	}
	return name;
}

static bool is_runtime_path(const char *name)
{
	return starts_with_any(name, runtime_prefixes) || starts_with_any(name, rust_prefixes);
}

/* Rust's standard library implements its private traits, and ToString, for every type. */
static bool is_blanket_trait(const char *trait)
{
	size_t length = strcspn(trait, "<>$");

	return memmem(trait, length, "Spec", 4) || memmem(trait, length, "ToString", 8);
}

/* Rust's "<Type as Trait>::method" belongs with the type, or with the trait if the type is T. */
static bool is_runtime_method(const char *type, const char *separator, const char *as)
{
	const char *trait = strstr(type, as), *path = strstr(type, separator);

	type += strspn(type, "&*[(");
	if (starts_with_any(type, "mut const dyn ") && type[strcspn(type, " :<")] == ' ')
		type = strchr(type, ' ') + 1;
	if (trait && (!path || path > trait || is_blanket_trait(trait + strlen(as))))
		type = trait + strlen(as);
	for (const char *crate = rust_crates, *end; (end = strchr(crate, ' ')); crate = end + 1) {
		size_t length = (size_t)(end - crate) - 1;

		if (!strncmp(type, crate + 1, length) && starts_with(type + length, separator))
			return true;
	}
	return false;
}

static enum frame_role role_of_readable(const char *function)
{
	if (*function == '<')
		return is_runtime_method(function + 1, "::", " as ") ? ROLE_LIBRARY :
								       ROLE_APPLICATION;
	const char *name = skip_return_type(function);

	if (starts_with(name, "operator new") || is_wrapper(name, strcspn(name, "(.@ ")))
		return ROLE_ALLOCATOR;
	return is_runtime_path(name) ? ROLE_LIBRARY : ROLE_APPLICATION;
}

/* Rust's v0 scheme: the first crate in the symbol is the one that defines the function. */
static bool is_runtime_v0(const char *symbol)
{
	const char *crate = symbol;

	while ((crate = strchr(crate, 'C')) && crate[1] != 's' && !is_digit(crate[1]))
		crate++;
	if (!crate)
		return false;
	crate = crate[1] == 's' ? strchr(crate, '_') : crate;
	return crate &&
	       (starts_with_any(crate + 1, rust_crates) || starts_with(crate + 1, "7___rustc"));
}

/* Rust's legacy scheme is that of C++, with a hash as the last part of the name. */
static bool is_rust_legacy(const char *symbol)
{
	enum { HASH_DIGITS = 16 };

	for (const char *hash = symbol; (hash = strstr(hash, "17h")); hash++)
		if (strspn(hash + 3, "0123456789abcdef") == HASH_DIGITS &&
		    hash[3 + HASH_DIGITS] == 'E')
			return true;
	return false;
}

/* `name` is what follows _Z. */
static enum frame_role role_of_mangled(const char *name)
{
	size_t length = 0;

	name += strspn(name, "ZL");
	bool nested = *name == 'N';

	name += strspn(name, "NKVRO");
	if (starts_with_any(name, "nw na "))
		return ROLE_ALLOCATOR;
	if (starts_with_any(name, "St Sa Sb Ss Si So Sd 9__gnu_cxx 10__cxxabiv1 "))
		return ROLE_LIBRARY;
	if (nested && is_rust_legacy(name)) {
		const char *first = name + strspn(name, "0123456789");
		bool is_runtime =
			starts_with(first, "_$LT$") ?
				is_runtime_method(first + strlen("_$LT$"), "..", "$u20$as$u20$") :
				starts_with_any(name, rust_crates);

		return is_runtime ? ROLE_LIBRARY : ROLE_APPLICATION;
	}
	for (int digits = 0; digits < 3 && is_digit(*name); digits++)
		length = length * 10 + (size_t)(*name++ - '0');
	return !nested && is_wrapper(name, strnlen(name, length)) ? ROLE_ALLOCATOR :
								    ROLE_APPLICATION;
}

static enum frame_role role_of_function(const char *function)
{
	if (starts_with(function, "_Z"))
		return role_of_mangled(function + 2);
	if (starts_with(function, "_R") && function[2] && strchr("NIMXY", function[2]))
		return is_runtime_v0(function + 2) ? ROLE_LIBRARY : ROLE_APPLICATION;
	return role_of_readable(function);
}

bool module_is(const struct module_row *module, const char *beginnings)
{
	return module && module->module && starts_with_any(base_name(module->module), beginnings);
}

bool module_is_library(const struct module_row *module)
{
	/* libc loads converters and name services by itself. */
	return module_is(module, runtime_modules) ||
	       (module && module->module && strstr(module->module, "/gconv/"));
}

/* glibc's headers inline some functions, such as getline, into the program. */
static bool is_runtime_file(const char *file)
{
	return strstr(file, "/include/c++/") || strstr(file, "/rustlib/src/") ||
	       starts_with_any(file, "/rustc/ /rust/deps/ /usr/src/rustc- ") ||
	       (strstr(file, "/usr/include/") && strstr(file, "/bits/"));
}

static enum frame_role role_of_native(const struct frame *frame, const char *function)
{
	enum frame_role role = role_of_function(function);

	if (role != ROLE_APPLICATION)
		return role;
	if (module_is_library(frame->module) || (frame->file && is_runtime_file(frame->file)))
		return ROLE_LIBRARY;
	return module_is(frame->module, interpreter_modules) ||
			       starts_with_any(function, "_Py PyObject_ PyEval_ ") ?
		       ROLE_INTERPRETER :
		       ROLE_APPLICATION;
}

static enum frame_role role_of_python(const char *function, const char *file)
{
	const char *name = base_name(file);

	if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/"))
		return ROLE_PACKAGE;
	if (starts_with(file, "<frozen ") || strstr(file, "/lib/python3") ||
	    strstr(file, "/lib64/python3"))
		return ROLE_STANDARD;
	/* The methods of dataclasses and named tuples are compiled from text. */
	if (*file == '<' && (strstr(function, "__init__") || strstr(function, "__new__") ||
			     strstr(function, "<lambda>")))
		return ROLE_STANDARD;
	/* A launcher such as bin/gunicorn is under every stack, and only calls its package. */
	if ((!strcmp(function, "<module>") || strstr(function, "load_entry_point")) &&
	    name - file >= 4 && starts_with(name - 4, "bin/") && !strstr(name, ".py"))
		return ROLE_STANDARD;
	return ROLE_APPLICATION;
}

/* A script has a file, or is a Java method. All else in a perf map is a stub of the runtime. */
static enum frame_role role_of_jit(const char *function, const char *file)
{
	if (file && strstr(file, ".py"))
		return role_of_python(function, file);
	if (file)
		return strstr(file, "/node_modules/") ? ROLE_PACKAGE :
		       starts_with(file, "node:")     ? ROLE_STANDARD :
							ROLE_APPLICATION;
	size_t name = strcspn(function, "( :");

	if (function[name] == ' ' || function[name] == ':' || !memchr(function, '.', name))
		return ROLE_INTERPRETER;
	return starts_with_any(function, java_standard) ? ROLE_STANDARD :
	       starts_with_any(function, java_packages) ? ROLE_PACKAGE :
							  ROLE_APPLICATION;
}

enum frame_role frame_role_of(const struct frame *frame)
{
	const char *function = or_blank(frame->function);

	if (frame->runtime == RUNTIME_PYTHON)
		return role_of_python(function, or_blank(frame->file));
	if (frame->runtime == RUNTIME_JIT)
		return role_of_jit(function, frame->file);
	return role_of_native(frame, frame->symbol ? frame->symbol : function);
}

const char *frame_function(const struct frame *frame, char buffer[FRAME_ADDRESS_BYTES])
{
	const char *path = frame->module ? frame->module->module : NULL;

	if (frame->function)
		return frame->function;
	writer_print(buffer, FRAME_ADDRESS_BYTES, "%s%s0x%lx", path ? base_name(path) : "",
		     path ? "+" : "", frame->offset);
	return buffer;
}
