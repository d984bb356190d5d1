report_map = meson.current_source_dir() / 'perfd_report.map'

libperfd_report = shared_library('perfd_report', 'current.c', 'metadata.c', 'report.c',
  dependencies: client,
  link_args: host_machine.system() == 'darwin' ? [] : ['-Wl,--version-script=' + report_map],
  link_depends: report_map,
  install: true)

# Scripts find it beside perfc.
report_name = fs.name(libperfd_report.full_path())
run_command('ln', '-sf', 'client/lib/report' / report_name, meson.project_build_root() / report_name,
  check: true)

install_headers('perfd_report.h')
import('pkgconfig').generate(
  name: 'perfd_report',
  description: 'Reads profiles, with the ABI of libsimpleperf_report.so',
  libraries: ['-L${libdir}', '-lperfd_report'])
