daemon_needs = [
  common,
  dependency('libevent_core'),
  dependency('libseccomp'),
  dependency('libunwind-generic'),
  openssl,
]
if openssl.found()
  daemon_needs += dependency('libevent_openssl')
endif

daemon_sources = run_command(list_sources, meson.current_source_dir(), '^main', check: true).stdout().split()

daemon = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_needs),
  dependencies: daemon_needs)
