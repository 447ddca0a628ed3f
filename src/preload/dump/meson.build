library_sources += files(
  'allocator_stats.c',
  'ancestors.c',
  'cgroup.c',
  'jemalloc_profile.c',
  'jemalloc_stats.c',
  'requests.c',
  'resident.c',
  'send_to_run.c',
  'signal_safety.c',
  'stack_names.c',
  'summary.c',
  'survey.c',
)
