py.install_sources('__init__.py', 'kalman.pyi', subdir: package / 'lag')

py.extension_module(
  'kalman',
  'kalman.pyx',
  c_args: c_args,
  cython_args: cython_args,
  install: true,
  subdir: package / 'lag',
)

passes_c = custom_target(
  input: 'passes.pyx',
  output: 'passes.c',
  depfile: 'passes.c.dep',
  command: [
    meson.get_compiler('cython').cmd_array(),
    ['-3', '--depfile', cython_args, '@INPUT@', '-o', '@OUTPUT@'],
  ],
)
foreach instruction_set, set_args : instruction_sets
  name = f'passes_@instruction_set@'
  py.extension_module(
    name,
    passes_c,
    c_args: [
      c_args,
      set_args,
      dtypes['float64'],
      f'-DPyInit_passes=PyInit_@name@',
    ],
    dependencies: cc.find_library('m', required: false),
    install: true,
    subdir: package / 'lag',
  )
endforeach
