libdw = dependency('libdw', required: get_option('libdw'))
config.set10('HAVE_LIBDW', libdw.found())

# LLVM's demangler, so that C++ names are spelled as simpleperf spells them. It is linked in and
# hidden, since the libraries are loaded into programs that have a C++ runtime of their own.
llvm_directories = []
foreach version : range(14, 25)
  llvm_directories += '/usr/lib/llvm-@0@/lib'.format(version)
endforeach
cxxabi = cc.find_library('c++abi', static: true, dirs: llvm_directories, required: false)
config.set10('HAVE_LLVM_DEMANGLER', cxxabi.found())

client_needs = [
  declare_dependency(dependencies: cxxabi,
    link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,libc++abi.a:libiberty.a')),
  common,
  cc.find_library('iberty'),
  dependency('capstone'),
  dependency('dl'),
  dependency('libcurl').partial_dependency(compile_args: true), # Loaded when it is needed.
  dependency('libevent_core'),
  dependency('libevent_extra'),
  dependency('threads'),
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
