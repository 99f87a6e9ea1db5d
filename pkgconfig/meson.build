pkgconfig = import('pkgconfig')

# ICU is written in C++, which its own static flags leave out. A static linker needs that library after it.
pkgconfig.generate(
  core_library,
  description: 'Decodes and filters PostgreSQL change streams',
  libraries_private: icu.found() ? ['-Wl,--start-group,-licui18n,-licuuc,-licudata,-lstdc++,-lm,--end-group'] : [],
)

# libpq is named as a library, not required as a package: the static flags of Debian's libpq.pc name
# archives that libpq-dev lacks, which would break every static link. For a static libpq, ask for it too.
if is_variable('pq_library')
  pkgconfig.generate(
    description: 'The libpq replication client of walsift',
    libraries: ['-L${libdir}', '-lwalsift-pq'],
    libraries_private: ['-L' + libpq.get_variable(pkgconfig: 'libdir', default_value: '${libdir}'), '-lpq', '-pthread'] + (sqlite.found() ? ['-lsqlite3'] : []),
    name: 'walsift-pq',
    requires: core_library,
  )
endif
