# __init__.py builds these in many ways. This keeps them compiling, and known to clang-tidy.
add_languages('cpp', native: false)
static_library('names_programs', 'loader.c', 'mapped_twice.c', 'plugin.c', 'server.cc')
