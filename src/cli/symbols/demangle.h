/* From a symbol of C, C++ or Rust to a name that a person can read. The caller frees each name. */
#pragma once

/* With template arguments and parameters, but with no version, clone suffix or hash. */
char *demangle_full(const char *symbol);

/* Also without the return type and the parameters, and with <> for any template arguments. */
char *demangle_short(const char *symbol);
