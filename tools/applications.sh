#!/usr/bin/env bash
# Builds HPC Challenge (with HPL) and NetPIPE with their own makefiles and midplane's wrappers,
# runs them, and fails unless they pass their own checks.
#
#   tools/applications.sh [hpcc] [netpipe]
#
# MIDPLANE   the binary (target/release/midplane)
# SOURCES    a folder with hpcc-* and NetPIPE-* unpacked in it; else apt-get fetches Debian's
# WORK       where to build (~/.cache/midplane-applications)
# HPL_N      the order of HPL's matrix, which sizes the other parts of HPC Challenge too (300)
# BLAS       the linker's flags for a BLAS with the C interface (-lopenblas)
set -euo pipefail

tools=$(realpath "$(dirname "$0")")
midplane=$(realpath "${MIDPLANE:-$tools/../target/release/midplane}")
work=${WORK:-${XDG_CACHE_HOME:-$HOME/.cache}/midplane-applications}
mkdir -p "$work"
work=$(realpath "$work")
sources=${SOURCES:+$(realpath "$SOURCES")}
"$midplane" wrappers "$work/bin" >/dev/null
export PATH=$work/bin:$PATH OPENBLAS_NUM_THREADS=1

fail() {
  echo "applications: $*" >&2
  exit 1
}

# Enters a fresh copy of a package's source. $1 is Debian's name, and $2 begins the folder's.
enter() {
  cd "$work"
  rm -rf "./$1"
  mkdir "$1"
  if [[ $sources ]]; then
    cp -r "$sources/$2"-*/. "$1"
  else
    archive=$("$tools/debian_source.py" "$1" .) || fail "cannot fetch $1; set SOURCES"
    tar xf "$archive" --strip-components=1 -C "$1"
  fi
  cd "$1"
}

build() {
  make "$@" >make.log 2>&1 || fail "make failed: see $PWD/make.log"
}

# HPC Challenge's output must hold a line that matches $1.
expect() {
  grep -E "$1" hpccoutf.txt || fail "no line like '$1' in $PWD/hpccoutf.txt"
}

hpcc() {
  enter hpcc hpcc
  # The makefile asks for a file of settings: this is one of its own, with our compiler.
  cat hpl/setup/Make.Linux_PII_CBLAS - >hpl/Make.midplane <<END
CC = mpicc
LINKER = mpicc
CCFLAGS = \$(HPL_DEFS) -O1
MPinc =
MPlib =
LAlib = ${BLAS:--lopenblas}
END
  build arch=midplane
  sed "s/^1000 /${HPL_N:-300} /" _hpccinf.txt >hpccinf.txt
  mpirun -np 4 ./hpcc
  expect '^Success=1$'
  expect '^\|\|Ax-b\|\|.*PASSED'
  expect '^ *[1-9][0-9]* tests completed and passed residual checks\.'
  expect '^MPIRandomAccess_Errors=0$'
  expect '^MPIRandomAccess_LCG_Errors=0$'
  expect '^MPIFFT_maxErr=[0-9.]+e-1[3-9]$'
  expect '^Solution Validates'
  if grep -E 'FAILED|\(failed\)|Failed Validation|[1-9][0-9]* tests completed and failed' hpccoutf.txt; then
    fail "a check failed: see $PWD/hpccoutf.txt"
  fi
  echo "HPC Challenge passed"
}

netpipe() {
  enter netpipe NetPIPE
  build mpi
  local run
  # Plain, posted early, synchronous and from any source.
  for run in NPmpi 'NPmpi -a' 'NPmpi -S' 'NPmpi -z'; do
    # shellcheck disable=SC2086 # The words are a program and its flags.
    mpirun -np 2 ./$run -i -n 3 -u 1048576 >run.log 2>&1 || fail "$run failed: see $PWD/run.log"
    ! grep 'Integrity check failed' run.log || fail "$run moved wrong data"
    echo "$run: $(grep -c 'Integrity check passed' run.log) sizes passed"
    grep -q 'Integrity check passed' run.log || fail "$run checked nothing: see $PWD/run.log"
  done
  mpirun -np 2 ./NPmpi -n 3 -p 0 -u 1048576 >run.log 2>&1 || fail "NPmpi failed: see $PWD/run.log"
  echo "NetPIPE passed; its first and last bytes, Mbit/s and seconds:"
  sed -n '1p;$p' np.out
}

(($#)) || set -- hpcc netpipe
for application; do
  case $application in
    hpcc) hpcc ;;
    netpipe) netpipe ;;
    *) fail "there is no '$application': choose hpcc or netpipe" ;;
  esac
done
