# Each command is NAME.c, which defines command_NAME. --help lists them in this order.
command_names = [
  'record', 'stat', 'list', 'info', 'top', 'capture', 'serve', 'push',
  'report', 'script', 'report_sample', 'export', 'html', 'annotate', 'diff', 'dump', 'merge',
  'unwind',
]

command_list = []
foreach name : command_names
  if fs.exists(name + '.c')
    command_list += 'X(@0@)'.format(name)
  endif
endforeach
config.set('PERFC_COMMANDS(X)', ' '.join(command_list))

cli_sources = run_command(list_sources, meson.current_source_dir(), '^main', check: true).stdout().split()

cli = declare_dependency(
  link_with: static_library('cli', cli_sources, dependencies: client),
  dependencies: client)
