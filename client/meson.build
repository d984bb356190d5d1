libdw = dependency('libdw', required: get_option('libdw'))
config.set10('HAVE_LIBDW', libdw.found())

client_needs = [
  common,
  cc.find_library('iberty'),
  dependency('capstone'),
  dependency('dl'),
  libdw,
  openssl,
]

client_sources = run_command(list_sources, meson.current_source_dir(), '^(cli|lib|python)/', check: true).stdout().split()
if fs.exists('html/meson.build')
  subdir('html')
endif

client = declare_dependency(
  link_with: static_library('client', client_sources, dependencies: client_needs),
  dependencies: client_needs)

subdir('cli')
