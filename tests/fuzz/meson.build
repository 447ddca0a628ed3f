# __init__.py links these with libFuzzer. This keeps them compiling, and known to clang-tidy.
static_library(
  'fuzz_targets',
  'cfi.c',
  'dump.c',
  'ledger.c',
  'profile.c',
  dependencies: core,
)
