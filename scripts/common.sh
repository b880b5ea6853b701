# What the scripts share. Sourcing it sets $root and leaves the working folder alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Debian packages: those of the core, those for the whole library, for its modules, and for the suite.
core_packages=(libeigen3-dev libfmt-dev libspdlog-dev libtomlplusplus-dev nlohmann-json3-dev libcli11-dev zlib1g-dev
  libutf8proc-dev libzip-dev)
build_packages=(g++ cmake ninja-build "${core_packages[@]}" libdnnl-dev libhwy-dev libjpeg-dev libpng-dev libtiff-dev
  libwebp-dev libsndfile1-dev libsoxr-dev libpugixml-dev libyaml-cpp-dev libonnx-dev libprotobuf-dev)
module_packages=(libviennacl-dev ocl-icd-opencl-dev libopenmpi-dev openmpi-bin)
test_packages=("${module_packages[@]}" doctest-dev pocl-opencl-icd oclgrind libonnx-testdata pkgconf python3
  dataset-fashion-mnist)
# For the other checks. From version 22 on, clang-tidy skips the system's headers, which took most of its time.
lint_packages=(git clang-format clang-tidy-22)
torch_packages=(python3-torch python3-torchvision)
clang_packages=(clang libclang-rt-dev)
windows_packages=(clang-22 lld-22 g++-mingw-w64-x86-64-posix libz-mingw-w64-dev nasm protobuf-compiler doctest-dev)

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
  pip install --quiet ruff==0.17.8 mypy==2.5.0 'numpy<2.4' 'scikit-build-core<2' 'nanobind>=3.1,<4' auditwheel \
    patchelf wheel
}

# Builds the wheel into build-python/dist, with the libraries that it needs and their notices inside, and sets $wheel.
build_wheel() {
  "$root/scripts/build-libraries" linux
  install_python_tools
  local folder=$root/build-python own=$root/build-libraries/linux
  local options=(cmake.define.{CMAKE_PREFIX_PATH="$own",TARN_WERROR="$(is_strict)"})
  rm -rf "$folder"/{bare,whole,dist}
  CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$folder/bare" \
    --config-settings=build-dir="$folder" "${options[@]/#/--config-settings=}" "$root"
  LD_LIBRARY_PATH=$own/lib auditwheel repair --wheel-dir "$folder/whole" "$folder"/bare/*.whl 2>&1 | tail -1 >&2
  wheel unpack --dest "$folder/whole" "$folder"/whole/*.whl >/dev/null
  python "$root/scripts/notices.py" "$folder" --bundled "$folder"/whole/*/tarn_nn.libs/* \
    --out "$(echo "$folder"/whole/*/*.dist-info)/licenses/NOTICES.txt"
  mkdir "$folder/dist"
  wheel pack --dest-dir "$folder/dist" "$folder"/whole/*/ >/dev/null
  wheel=$(echo "$folder"/dist/*.whl)
}

# build_zip [CMAKE_OPTION...] builds for Windows, into build-windows/dist, and sets $zip.
build_zip() {
  "$root/scripts/build-libraries" windows
  install_packages python3 zip
  configure windows -DTARN_WERROR="$(is_strict)" "$@"
  build build-windows
  local folder=$root/build-windows name
  name=tarn-$(grep -oP '^CMAKE_PROJECT_VERSION:STATIC=\K.*' "$folder/CMakeCache.txt")-windows-x64
  zip=$folder/dist/$name.zip
  rm -rf "$folder/dist"
  mkdir -p "$folder/dist/$name"
  (
    cd "$folder/dist"
    cp -r ../tarn.{exe,dll} "$root"/{configs,docs,examples,README.md,CHANGELOG.md} "$name"
    install -D -m 644 -t "$name/include/tarn" "$root/include/tarn/tarn.h"
    cp "$root"/build-libraries/windows/bin/*.dll "$name"
    x86_64-w64-mingw32-strip "$name"/*.{exe,dll}
    /usr/bin/python3 "$root/scripts/notices.py" .. --bundled "$name"/lib*.dll --out "$name/NOTICES.txt"
    zip --quiet --recurse-paths "$zip" "$name"
  )
}

# Starts a Wine of the build's own. Left to the first program, its services would keep that one's output open.
start_wine() {
  install_packages wine wine64
  export WINEPREFIX=$root/build-windows/wine WINEDEBUG=-all LC_ALL=C.UTF-8
  mkdir -p "$WINEPREFIX"
  { wineserver --persistent || true; } &>/dev/null
  wineboot &>/dev/null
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
  install_wheel "$PYTHON"
}

# install_wheel PYTHON. The second install replaces an earlier build of the same version.
install_wheel() {
  "$1" -m pip install --quiet "$wheel"
  "$1" -m pip install --quiet --force-reinstall --no-deps "$wheel"
}

is_strict() { [[ ${TARN_PRESET:-} == strict ]] && echo ON || echo OFF; }

# configure PRESET [CMAKE_OPTION...]
configure() { cmake -S "$root" --preset "$@" >&2; }

# build FOLDER [TARGET...]. One job per core: Ninja's default of two more needs too much memory on a small machine.
build() { ninja -C "$root/$1" -j "$(nproc)" "${@:2}" >&2; }
