capture_map = meson.current_source_dir() / 'perfd.map'

libperfd = shared_library('perfd', 'capture.c', 'pump.c',
  dependencies: client,
  link_args: host_machine.system() == 'darwin' ? [] : ['-Wl,--version-script=' + capture_map],
  link_depends: capture_map,
  version: '1.0.0',
  install: true)

install_headers('perfd.h')
import('pkgconfig').generate(
  name: 'perfd',
  description: 'Records profiles through perfd',
  libraries: ['-L${libdir}', '-lperfd'])
