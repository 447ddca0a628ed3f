/* Which frames a stack is charged to. */
#include "report/user_frame.h"

#include <stdlib.h>
#include <string.h>

#include "unit/bare.h"

static const char *const runtime_functions[] = {
	"malloc",
	"__strdup",
	"xmalloc",
	"xstrdup.part.0",
	"xmalloc(unsigned long)",
	"_ZL7xmallocm",
	"ztrymalloc_usable",
	"g_malloc0",
	"sqlite3Malloc",
	"_PyMem_RawMalloc",
	"_Znwm",
	"operator new[](unsigned long)",
	"_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_EEDpOT_",
	"_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE6substrEmm",
	"_ZN9__gnu_cxx13new_allocatorIcE8allocateEmPKv",
	"void std::vector<int, std::allocator<int> >::_M_realloc_insert<int const&>(int const&)",
	"Session* std::__new_allocator<Session>::allocate(unsigned long)",
	"std::map<int, Session>::operator[](int const&)",
	"__rust_alloc",
	"alloc::raw_vec::finish_grow",
	"<alloc::vec::Vec<T> as core::clone::Clone>::clone",
	"<T as alloc::string::ToString>::to_string",
	"_ZN5alloc7raw_vec11finish_grow17h0123456789abcdefE",
	"_ZN60_$LT$alloc..string..String$u20$as$u20$core..clone..Clone$GT$5clone17h0123456789abcdefE",
	"<&mut alloc::string::String as core::fmt::Write::write_fmt::SpecWriteFmt>::spec_write_fmt",
	"<&mut server::Log as core::fmt::Write::write_fmt::SpecWriteFmt>::spec_write_fmt",
	"<[u8] as alloc::borrow::ToOwned>::to_owned",
	"_RNvNtCs1234_5alloc7raw_vec11finish_grow",
	"_RNvMs_NtCsAbC_5alloc7raw_vecINtB4_6RawVechE8grow_oneCs9_6server",
};

static const char *const user_functions[] = {
	"",
	"main",
	"leak_by_malloc",
	"malloc_loop",
	"stdin_reader",
	"_Z12session_openv",
	"_ZN4core6Engine4loadEv",
	"core::Engine::load()",
	"std::vector<int, std::allocator<int> > load<int>(std::string const&)",
	"std::string (anonymous namespace)::Cache::get<int>(int)",
	"Cache<std::string, std::vector<int> >::insert(std::string)",
	"main::{lambda(std::string)#1}::operator()(std::string) const",
	"<server::Session as core::clone::Clone>::clone",
	"<&server::Shelf as core::iter::IntoIterator>::into_iter",
	"<server::Job as core::convert::From<server::Spec>>::from",
	"_ZN6server4leak17h0123456789abcdefE",
	"_ZN54_$LT$server..Session$u20$as$u20$core..clone..Clone$GT$5clone17h0123456789abcdefE",
	"_RINvCs9_6server4leakNtNtCs1_5alloc6string6StringE",
};

static bool is_users(const char *function, const char *module, const char *file)
{
	return frame_role_of(&(struct frame){ .module = &(struct module_row){ .module = module },
					      .function = function,
					      .file = file }) < ROLE_LIBRARY;
}

static void libraries_and_wrappers_are_passed_over(void **state)
{
	for (size_t i = 0; i < ARRAY_LENGTH(runtime_functions); i++)
		if (is_users(runtime_functions[i], "/bin/server", NULL))
			fail_msg("%s", runtime_functions[i]);
	assert_false(is_users(NULL, "/lib/x86_64-linux-gnu/libc.so.6", NULL));
	assert_false(is_users("allocate", NULL, "/usr/include/c++/12/bits/new_allocator.h"));
	assert_false(is_users("push", NULL, "/rustc/0123/library/alloc/src/vec/mod.rs"));
}

static void the_programs_own_functions_are_kept(void **state)
{
	for (size_t i = 0; i < ARRAY_LENGTH(user_functions); i++)
		if (!is_users(user_functions[i], "/lib/libcrypt.so.1", "src/session.cc"))
			fail_msg("%s", user_functions[i]);
	assert_true(is_users(NULL, NULL, NULL));
}

/* The sanitizer is the judge. */
static void a_name_that_is_cut_anywhere_is_not_read_past_its_end(void **state)
{
	for (size_t i = 0; i < ARRAY_LENGTH(runtime_functions); i++) {
		for (size_t length = 0; runtime_functions[i][length]; length++) {
			char *cut = strndup(runtime_functions[i], length);

			is_users(cut, cut, cut);
			free(cut);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libraries_and_wrappers_are_passed_over),
		cmocka_unit_test(the_programs_own_functions_are_kept),
		cmocka_unit_test(a_name_that_is_cut_anywhere_is_not_read_past_its_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
