unit_sources = []
live_sources = []
example_test_deps = []
subdir('base')
subdir('types')
subdir('xid')
subdir('pgoutput')
subdir('fields')
subdir('expr')
subdir('assemble')
subdir('match')
subdir('deliver')
subdir('sync')
subdir('stream')
subdir('keyed')
subdir('output')
subdir('wal')
subdir('pq')
subdir('hardening')
subdir('examples')
subdir('packaging')

test_deps = core_deps + example_test_deps + [dependency('criterion'), dependency('libpq'), sqlite, dependency('threads')]
test_include = [public_include, private_include, include_directories('.')]
test_args = core_args + [
  '-D_DEFAULT_SOURCE',
  '-DWALSIFT_HAS_ICU=@0@'.format(icu.found().to_int()),
  '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  '-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
]
under_tsan = get_option('b_sanitize') == 'thread'
if under_tsan
  test_include += include_directories('hardening/plain')
  test_deps = core_deps + [dependency('libpq'), sqlite, dependency('threads'), declare_dependency(link_with: plain_runner)]
endif
subdir('support')

# The objects, not the libraries, so that tests reach private symbols.
test_objects = [core_library.extract_all_objects(recursive: false)]
if is_variable('pq_library')
  test_objects += pq_library.extract_all_objects(recursive: false)
endif

subdir('fuzz')

foreach name, sources : under_tsan ? {'threads': thread_sources} : {'unit': unit_sources, 'live': live_sources}
  suite = executable(
    name,
    sources,
    c_args: test_args,
    dependencies: test_deps,
    include_directories: test_include,
    link_with: test_support,
    objects: test_objects,
    # Optimizing the tests themselves would only slow the build.
    override_options: ['optimization=0'],
  )
  test(name, suite, timeout: 1200)
endforeach
