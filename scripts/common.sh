# What the scripts share. Sourcing it sets $root and leaves the working folder alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Debian packages: those of the core, those for the whole library, and the rest of what the suite uses.
core_packages=(libeigen3-dev libfmt-dev libspdlog-dev libtomlplusplus-dev nlohmann-json3-dev libcli11-dev zlib1g-dev
  libutf8proc-dev libzip-dev)
build_packages=(g++ cmake ninja-build "${core_packages[@]}" libdnnl-dev libhwy-dev libjpeg-dev libpng-dev libtiff-dev
  libwebp-dev libsndfile1-dev libsoxr-dev libpugixml-dev libyaml-cpp-dev libonnx-dev libprotobuf-dev)
test_packages=(doctest-dev libviennacl-dev ocl-icd-opencl-dev pocl-opencl-icd oclgrind libonnx-testdata
  libopenmpi-dev openmpi-bin pkgconf python3 dataset-fashion-mnist)
# For the other checks. From version 22 on, clang-tidy skips the system's headers, which took most of its time.
lint_packages=(git clang-format clang-tidy-22)
torch_packages=(python3-torch python3-torchvision)
clang_packages=(clang libclang-rt-dev)

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Names and installs those of the given packages that are missing.
install_packages() {
  local package missing=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is no Debian system. Tarn needs its equivalents of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing Debian packages: ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# Puts the programs that lint Python and build the wheel on the PATH.
install_python_tools() {
  install_packages python3-dev python3-venv
  [[ -x $root/build/python-tools/bin/pip ]] || /usr/bin/python3 -m venv "$root/build/python-tools"
  PATH=$root/build/python-tools/bin:$PATH
  pip install --quiet ruff==0.17.8 mypy==2.5.0 'numpy<2.4' 'scikit-build-core<2' 'nanobind<3' auditwheel patchelf
}

# Builds the wheel into build-python/dist, with the libraries that it needs inside, and sets $wheel.
build_wheel() {
  install_packages "${build_packages[@]}"
  install_python_tools
  local folder=$root/build-python options=()
  [[ ${TARN_PRESET:-} != strict ]] || options+=(--config-settings=cmake.define.TARN_WERROR=ON)
  rm -rf "$folder"/{bare,dist}
  CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$folder/bare" \
    --config-settings=build-dir="$folder" "${options[@]}" "$root"
  auditwheel repair --wheel-dir "$folder/dist" "$folder"/bare/*.whl 2>&1 | tail -1 >&2
  wheel=$(echo "$folder"/dist/*.whl)
}

# Sets $PYTHON, unless it is set, to one with PyTorch 2 and others' models and trainers. Gives it a new wheel.
install_beside_torch() {
  build_wheel
  if [[ -z ${PYTHON:-} ]]; then
    install_packages libgl1 libglib2.0-0 # for Ultralytics' OpenCV
    PYTHON=$root/build/torch-venv/bin/python
    [[ -x $PYTHON ]] || /usr/bin/python3 -m venv "$root/build/torch-venv"
    # MONAI needs parts of torch.jit that later versions drop.
    "$PYTHON" -m pip install --quiet 'torch==2.13.*' torchvision pytest onnxruntime timm segmentation_models_pytorch \
      monai einops ultralytics lightning
  fi
  "$PYTHON" -m pip install --quiet --force-reinstall --no-deps "$wheel"
}

# configure PRESET [CMAKE_OPTION...]
configure() { cmake -S "$root" --preset "$@" >&2; }

# build FOLDER [TARGET...]. One job per core: Ninja's default of two more needs too much memory on a small machine.
build() { ninja -C "$root/$1" -j "$(nproc)" "${@:2}" >&2; }
