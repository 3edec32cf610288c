py.install_sources('__init__.py', 'batch.pyi', 'speed_limit.pyi', subdir: package / 'dtw')

py.extension_module(
  'speed_limit',
  'speed_limit.pyx',
  c_args: [c_args, flags_by_set['baseline'], dtypes['float64']],
  cython_args: cython_args,
  install: true,
  subdir: package / 'dtw',
)

batch_args = c_args + cc.get_supported_arguments(
  contract_flag,
  gcc_prefix + '-funroll-loops',
  '--param=max-unroll-times=2',
  # With its default limits, gcc does not inline the cell, and no loop vectorizes.
  '--param=large-function-growth=1000',
  '--param=inline-unit-growth=1000',
  # Interleaving the cell's dependency chains lets more of them overlap.
  '-fschedule-insns',
  '-fsched-pressure',
  # A second copy of the forward pass would only slow the build.
  '-fno-ipa-cp-clone',
)

batch_c = custom_target(
  input: 'batch.pyx',
  output: 'batch.c',
  depfile: 'batch.c.dep',
  command: [
    meson.get_compiler('cython').cmd_array(),
    ['-3', '--depfile', cython_args, '@INPUT@', '-o', '@OUTPUT@'],
  ],
)
foreach instruction_set, set_args : instruction_sets
  foreach dtype, dtype_args : dtypes
    name = f'batch_@instruction_set@_@dtype@'
    py.extension_module(
      name,
      batch_c,
      c_args: [batch_args, set_args, dtype_args, f'-DPyInit_batch=PyInit_@name@'],
      dependencies: cc.find_library('m', required: false),
      install: true,
      subdir: package / 'dtw',
    )
  endforeach
endforeach
