common_needs = [
  proto,
  cc.find_library('m', required: false),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libpcre2-8'),
  dependency('libzstd'),
  dependency('threads'),
  dependency('zlib'),
]

common_sources = run_command(list_sources, meson.current_source_dir(), check: true).stdout().split()

common = declare_dependency(
  link_with: static_library('common', common_sources,
    include_directories: root, dependencies: common_needs),
  include_directories: root,
  dependencies: common_needs)
