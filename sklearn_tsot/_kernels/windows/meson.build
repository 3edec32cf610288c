py.install_sources('__init__.py', subdir: package / 'windows')

pooling_c = custom_target(
  input: 'pooling.pyx',
  output: 'pooling.c',
  depfile: 'pooling.c.dep',
  command: [
    meson.get_compiler('cython').cmd_array(),
    ['-3', '--depfile', cython_args, '@INPUT@', '-o', '@OUTPUT@'],
  ],
)
foreach instruction_set, set_args : instruction_sets
  name = f'pooling_@instruction_set@'
  py.extension_module(
    name,
    pooling_c,
    c_args: [
      c_args,
      cc.get_supported_arguments(contract_flag),
      set_args,
      dtypes['float32'],
      f'-DPyInit_pooling=PyInit_@name@',
    ],
    dependencies: cc.find_library('m', required: false),
    install: true,
    subdir: package / 'windows',
  )
endforeach
