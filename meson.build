project(
  'sklearn_tsot',
  'c',
  'cython',
  version: '0.2.0',
  meson_version: '>=1.2',
  default_options: ['buildtype=release'],
)

py = import('python').find_installation(pure: false)

# install_subdir excludes paths, but not patterns.
find_bytecode = '''
import pathlib, sys
root = pathlib.Path(sys.argv[1])
for path in root.rglob("__pycache__"):
    print(path.relative_to(root).as_posix())
'''
bytecode_directories = run_command(
  py, '-c', find_bytecode, meson.current_source_dir() / 'sklearn_tsot', check: true
).stdout().splitlines()

install_subdir(
  'sklearn_tsot',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels'] + bytecode_directories,
)
subdir('sklearn_tsot/_kernels')
