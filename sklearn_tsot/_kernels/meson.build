cc = meson.get_compiler('c')
package = 'sklearn_tsot/_kernels'

cython_args = [
  '-Xboundscheck=' + get_option('boundscheck').to_string('True', 'False'),
  '-Xwraparound=False',
  '-Xinitializedcheck=False',
  '-Xcdivision=True',
]

# The kernels round by adding and subtracting, and read signs of zero. These flags would
# break that, and make the import flush subnormal numbers to zero in the whole process.
unsafe_flags = [
  '-Ofast', '-ffast-math', '-funsafe-math-optimizations', '-fassociative-math',
  '-freciprocal-math', '-ffinite-math-only', '-fno-signed-zeros', '-fno-honor-nans',
  '-fno-honor-infinities', '-ffp-model=fast', '-mdaz-ftz', '/fp:fast', '-fp:fast',
]
foreach flag : cc.cmd_array() + get_option('c_args') + get_option('c_link_args')
  if flag in unsafe_flags
    error(flag, 'gives wrong results here. Remove it from CFLAGS and LDFLAGS.')
  endif
endforeach
if cc.get_define('__FAST_MATH__') != ''
  error('This compiler uses fast math by default, which gives wrong results here.')
endif

# clang-cl takes gcc's flags behind a prefix.
gcc_prefix = cc.get_id() == 'clang-cl' ? '/clang:' : ''
# These let loops vectorize and, unlike -ffast-math, never reorder arithmetic.
c_args = cc.get_supported_arguments(
  gcc_prefix + '-fno-math-errno',
  gcc_prefix + '-fno-trapping-math',
)
contract_flag = cc.get_id() == 'msvc' ? '/fp:contract' : gcc_prefix + '-ffp-contract=fast'

py.install_sources('__init__.py', 'machine.pyi', 'variants.py', subdir: package)

py.extension_module('machine', 'machine.pyx', install: true, subdir: package)

flags_by_set = {'baseline': ['-DVECTOR_BYTES=16']}
if host_machine.cpu_family() == 'x86_64'
  if cc.get_argument_syntax() == 'msvc'
    avx2 = ['/arch:AVX2']
    avx512 = ['/arch:AVX512']
  else
    avx2 = ['-mavx2', '-mfma']
    avx512 = avx2 + ['-mavx512f', '-mavx512dq']
  endif
  avx512 += cc.get_supported_arguments(gcc_prefix + '-mprefer-vector-width=512')
  # On Windows, gcc spills vectors to a stack that it has not aligned (its bug 54412).
  if cc.get_id() == 'gcc' and host_machine.system() in ['windows', 'cygwin']
    c_args += '-Wa,-muse-unaligned-vector-move'
  endif
  flags_by_set += {
    'avx2': ['-DVECTOR_BYTES=32'] + avx2,
    'avx512': ['-DVECTOR_BYTES=64'] + avx512,
  }
endif
instruction_sets = {}
foreach name, flags : flags_by_set
  if name in get_option('instruction_sets')
    instruction_sets += {name: flags}
  endif
endforeach
dtypes = {
  'float32': ['-DREAL=float', '-DREAL_BITS=uint32_t'],
  'float64': ['-DREAL=double', '-DREAL_BITS=uint64_t'],
}

subdir('dtw')
subdir('lag')
subdir('windows')
install_subdir(
  'triton',
  install_dir: py.get_install_dir() / package,
  exclude_directories: ['__pycache__'],
)
