project(
  'walsift',
  'c',
  default_options: ['c_std=c11', 'buildtype=release', 'default_library=both', 'warning_level=3'],
  license: 'MIT',
  meson_version: '>=1.0.0',
  version: '1.1.0',
)

# The soname has the major version alone.
library_version = meson.project_version()
cc = meson.get_compiler('c')
add_project_arguments(
  '-D_POSIX_C_SOURCE=200809L',
  '-D_FILE_OFFSET_BITS=64',
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
  ),
  language: 'c',
)

public_include = include_directories('include')
subdir('lib')
subdir('pkgconfig')
install_subdir(
  'include/walsift',
  exclude_files: libpq.found() ? [] : ['consumer.h', 'pq.h', 'state.h'],
  install_dir: get_option('includedir'),
)

# A subproject builds only the libraries, unless it is asked for more.
if get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
endif
if get_option('tests').enabled()
  subdir('tests')
endif
if get_option('bench').enabled()
  subdir('bench')
endif
