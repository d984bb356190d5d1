prefix = get_option('prefix')
datadir = get_option('datadir')
extras = [get_option('libexecdir'), datadir / 'doc/perfd']

# For each program: what to run, and its manual's section.
documented = {}
if build_client
  documented += {'perfc': [perfc, '1']}
endif

if build_daemon
  keygen = files('perfd-keygen')
  install_data(keygen, install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
  documented += {'perfd': [perfd, '8'], 'perfd-keygen': [keygen, '8']}

  units = 'lib/systemd/system'
  foreach service : ['perfd.service'] + (build_client ? ['perfd-push@.service'] : [])
    configure_file(input: service + '.in', output: service,
      configuration: {
        'bindir': prefix / get_option('bindir'),
        'sysconfdir': prefix / get_option('sysconfdir'),
      },
      install_dir: units)
  endforeach
  install_data('perfd.socket', install_dir: units)
  install_data('perfd.sysusers', rename: 'perfd.conf', install_dir: 'lib/sysusers.d')
  install_data('perfd.rc', 'perfd-daemonset.yaml', install_dir: datadir / 'doc/perfd/examples')
  extras += get_option('sysconfdir') / 'perfd/perfd.conf'
endif

meson.add_install_script('packaging/install-extras', extras)

# The manuals come from running the programs.
if meson.can_run_host_binaries()
  manuals = [python, files('packaging/manuals.py')]
  foreach name, program : documented
    page = name + '.' + program[1]
    foreach kind, place : {
      'man': [page, get_option('mandir') / 'man' + program[1]],
      'bash': [name, datadir / 'bash-completion/completions'],
      'zsh': ['_' + name, get_option('zsh-completion-dir')],
    }
      custom_target(kind + '-' + name,
        input: program[0],
        output: place[0],
        depend_files: 'packaging/man' / page + '.in',
        command: [manuals, kind, meson.project_version(), '@INPUT@'],
        capture: true,
        install: true,
        install_dir: place[1])
    endforeach
  endforeach
endif
