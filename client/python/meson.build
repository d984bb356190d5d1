python_directory = get_option('python-dir')
if python_directory == ''
  # Where the system's Python looks under this prefix, if it does.
  python_directory = run_command(python, '-c', '''
import site, sys
lib = sys.argv[1].rstrip("/") + "/lib/"
found = [path for path in site.getsitepackages() if path.startswith(lib)]
print("lib/" + (found[0][len(lib):] if found else "python%d.%d/site-packages" % sys.version_info[:2]))
''', get_option('prefix'), check: true).stdout().strip()
endif

install_subdir('perfd', install_dir: python_directory, exclude_directories: '__pycache__')

# The metadata through which pytest finds the fixtures.
metadata_directory = python_directory / 'perfd.dist-info'
configure_file(input: 'METADATA.in', output: 'METADATA',
  configuration: {'version': meson.project_version()}, install_dir: metadata_directory)
install_data('entry_points.txt', install_dir: metadata_directory)
