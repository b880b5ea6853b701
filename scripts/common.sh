# What the scripts share. Sourcing it sets $root and leaves the working folder alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Debian packages: those that every build needs, those for the whole library, and the rest of what the suite uses.
core_packages=(libeigen3-dev libfmt-dev libspdlog-dev libtomlplusplus-dev nlohmann-json3-dev libcli11-dev zlib1g-dev
  libutf8proc-dev libzip-dev)
build_packages=(g++ cmake ninja-build "${core_packages[@]}" libdnnl-dev libhwy-dev libjpeg-dev libpng-dev libtiff-dev
  libwebp-dev libsndfile1-dev libsoxr-dev libpugixml-dev libyaml-cpp-dev libonnx-dev libprotobuf-dev)
test_packages=(doctest-dev libviennacl-dev ocl-icd-opencl-dev pocl-opencl-icd oclgrind libonnx-testdata
  libopenmpi-dev openmpi-bin pkgconf dataset-fashion-mnist)

# Names and installs those of the given packages that are missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is no Debian system. Tarn needs its equivalents of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing Debian packages: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# configure PRESET [CMAKE_OPTION...]
configure() { cmake -S "$root" --preset "$@" >&2; }

# build FOLDER [TARGET...]. One job per core: Ninja's default of two more needs too much memory on a small machine.
build() { ninja -C "$root/$1" -j "$(nproc)" "${@:2}" >&2; }
