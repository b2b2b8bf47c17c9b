# Installs Debian packages. The other scripts in this folder source this file.

build_packages=(g++ cmake ninja-build libfmt-dev libpugixml-dev libcli11-dev nlohmann-json3-dev
  doctest-dev)
lint_packages=(clang-format-19 clang-tidy-19 libclang-19-dev llvm-19-dev jq)

# Installs the named packages that are missing. On a system without apt, it only lists them.
install_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so install these yourself if the build fails: $*" >&2
    return
  fi

  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local as_root=()
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
      return 3
    fi
    as_root=(sudo)
  fi
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}
