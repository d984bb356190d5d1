cmocka = dependency('cmocka')

# unit/test_NAME.c is a cmocka program, and tools/NAME.c a program that system tests run. The
# other C files of unit/ are shared by them.
test_sources = run_command(list_sources, meson.current_source_dir(), '^(workloads|device|bench|fuzz|system)/', check: true).stdout().split()

support_sources = []
program_sources = []
foreach source : test_sources
  if source.startswith('unit/test_') or source.startswith('tools/')
    program_sources += source
  else
    support_sources += source
  endif
endforeach

support = static_library('support', support_sources, dependencies: [cmocka, client, daemon],
  build_by_default: false)
test_programs = []
foreach source : program_sources
  test_programs += executable(fs.stem(source), source,
    link_with: support, dependencies: [cmocka, client, daemon], build_by_default: false)
endforeach
alias_target('test-programs', test_programs)
