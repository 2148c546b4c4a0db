# Sourced by the scripts beside it: installs what this machine lacks, and says so.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

say() { printf '==> %s\n' "$*" >&2; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages "DEBIAN PACKAGES" "DNF PACKAGES" "BREW PACKAGES"
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "Some packages are missing. Install them with one of these, then run this again:"
    printf '    sudo dnf install %s\n    brew install %s\n' "$2" "$3" >&2
    exit 3
  fi
  local packages
  read -ra packages <<<"$1"
  say "Installing ${packages[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
}

has_libclang() {
  [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" = Darwin ] ||
    compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null || compgen -G '/usr/lib64/libclang.so*' >/dev/null
}

# A site's own MPI is used as it is.
install_build_tools() {
  command -v cargo >/dev/null || { say "Rust is missing: see https://rustup.rs"; exit 3; }
  local debian=()
  command -v cc >/dev/null || debian+=(build-essential)
  command -v mpicc >/dev/null && command -v mpiexec >/dev/null || debian+=(libopenmpi-dev openmpi-bin)
  has_libclang || debian+=(libclang-dev)
  [ ${#debian[@]} = 0 ] ||
    install_packages "${debian[*]}" "gcc openmpi-devel clang-devel && module load mpi" "open-mpi"
}

# fetch_wheels NAME PIP_ARGUMENTS…: unpacks them once, into the folder that it leaves in $wheels.
fetch_wheels() {
  wheels=$(realpath -m "${CARGO_TARGET_DIR:-target}/wheels/$1")
  [ ! -d "$wheels" ] || return 0
  python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip python3-pip python
  say "Fetching $1"
  python3 -m pip install --quiet --target "$wheels" "${@:2}"
}

# use_python_packages NAME PACKAGES…: puts them on Python's path.
use_python_packages() {
  fetch_wheels "$@"
  export PYTHONPATH=$wheels PATH=$wheels/bin:$PATH
}

# use_conda_packages NAME PACKAGES…: puts programs from conda-forge on the path, and their folder in $conda.
use_conda_packages() {
  conda=$(realpath -m "${CARGO_TARGET_DIR:-target}/conda/$1")
  if [ ! -d "$conda/bin" ]; then
    command -v micromamba >/dev/null || { say "Install ${*:2}, or micromamba, which fetches it"; exit 3; }
    say "Fetching ${*:2}"
    micromamba create --yes --quiet --prefix "$conda" --channel conda-forge "${@:2}" >/dev/null
  fi
  export PATH=$conda/bin:$PATH
}

# use_nvrtc CUDA_MAJOR: puts its NVRTC on the library path.
use_nvrtc() {
  local wheel
  wheel=$(grep nvrtc "packaging/cuda-$1.txt")
  fetch_wheels "$wheel" --no-deps "$wheel"
  LD_LIBRARY_PATH="$(echo "$wheels"/nvidia/*/lib)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  export LD_LIBRARY_PATH
}

# built_programs CARGO_BUILD_ARGUMENTS…: builds, and prints "KIND NAME PATH" for each program.
built_programs() {
  cargo build "$@" --message-format json-render-diagnostics |
    sed -nE 's/.*"kind":\["(test|bench|example|bin)"\].*"name":"([^"]+)".*"executable":"([^"]+)".*/\1 \2 \3/p'
}

# collect_programs FOLDER CARGO_TARGETS…: builds for release, and copies the programs to FOLDER, with
# the tests, benches and examples in folders of their own.
collect_programs() {
  local folder=$1 kind name path
  install_build_tools
  mkdir -p "$folder"/{test,bench,example}
  built_programs --release --locked --workspace --bins "${@:2}" |
    while read -r kind name path; do
      if [ "$kind" != bin ]; then
        cp "$path" "$folder/$kind/$name"
      elif [[ $path != */out/* ]]; then # A program's unit tests stay in Cargo's own `out` folder.
        cp "$path" "$folder/$name"
      fi
    done
}

# local_mpiexec RANKS PROGRAM…: unbound, and under Open MPI as root too.
local_mpiexec() {
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=^tcp,openib,ofi,uct,usnic "${RANKPROOF_MPIEXEC:-mpiexec}" --bind-to none -n "$@"
}
