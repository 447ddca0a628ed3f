executable('embed', 'embed.c', override_options: ['b_sanitize=none'])
shared_module('extension', 'extension.c', name_prefix: '', override_options: ['b_sanitize=none'])
