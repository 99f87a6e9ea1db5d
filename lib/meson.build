icu = dependency('icu-i18n', include_type: 'system', required: get_option('icu'), version: '>=60')
icu_common = icu.found() ? dependency('icu-uc', include_type: 'system') : icu

core_sources = []
subdir('base')
subdir('types')
subdir('xid')
subdir('pgoutput')
subdir('fields')
subdir('expr')
subdir('assemble')
subdir('memory')
subdir('match')
subdir('deliver')
subdir('sync')
subdir('stream')
subdir('keyed')
subdir('output')
subdir('wal')

if not cc.has_header('uthash.h')
  error('uthash.h is missing: install uthash (uthash-dev on Debian)')
endif

private_include = include_directories('.')
core_deps = [cc.find_library('m', required: false), dependency('threads'), icu, icu_common]
core_args = [
  '-DWALSIFT_BUILD_VERSION="@0@"'.format(meson.project_version()),
]

# Calls between our own public functions bind directly. Fused multiply-add would round unlike the server.
library_args = cc.get_supported_arguments('-fno-semantic-interposition', '-ffp-contract=off')
library_link_args = cc.get_supported_link_arguments('-Wl,-Bsymbolic-functions')

core_map = '-Wl,--version-script=' + meson.current_source_dir() / 'walsift.map'
has_version_scripts = host_machine.system() not in ['darwin', 'windows']

core_library = library(
  'walsift',
  core_sources,
  c_args: core_args + library_args,
  dependencies: core_deps,
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_include, private_include],
  install: true,
  link_args: library_link_args + (has_version_scripts ? [core_map] : []),
  link_depends: 'walsift.map',
  version: library_version,
)
walsift_dep = declare_dependency(include_directories: public_include, link_with: core_library)
meson.override_dependency('walsift', walsift_dep)

libpq = dependency('libpq', required: get_option('pq'))
sqlite_option = get_option('sqlite').require(libpq.found(), error_message: 'SQLite serves only the option pq')
sqlite = dependency('sqlite3', include_type: 'system', required: sqlite_option, version: '>=3.35')
if libpq.found()
  subdir('pq')
endif
