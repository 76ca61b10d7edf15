# Sourced by scripts/demo and scripts/test. It never installs, removes or configures an MTA.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has_apt() { command -v apt-get >/dev/null; }

update_package_lists() {
  [ -n "${lists_are_fresh:-}" ] || as_root apt-get update -qq
  lists_are_fresh=1
}

install_packages() {
  local package missing=()
  for package; do
    dpkg-query -W -f='${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  echo "Installing ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

# Unpacks packages into .cache/programs, where they start nothing and disturb nothing.
unpack_packages() {
  local package
  mkdir -p .cache/debs .cache/programs
  for package; do
    [ -e ".cache/debs/$package.unpacked" ] && continue
    echo "Unpacking $package"
    update_package_lists
    (cd .cache/debs && apt-get download -qq -o APT::Sandbox::User=root "$package")
    dpkg -x .cache/debs/"$package"_*.deb .cache/programs
    touch ".cache/debs/$package.unpacked"
  done
}

# The names of the shared libraries' packages that a package needs, which differ between releases.
libraries_of() {
  apt-cache depends "$@" | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }' | sort -u
}

require_build_tools() {
  has_apt && install_packages gcc libc6-dev libarchive-dev libmilter-dev python3 python3-dev python3-venv
  local missing=()
  "${PYTHON:=python3}" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' \
    2>/dev/null || missing+=("Python 3.11 or newer with venv (set PYTHON to choose one)")
  if ! command -v cc >/dev/null; then
    missing+=("a C compiler")
  else
    echo '#include <libmilter/mfapi.h>' | cc ${CFLAGS:-} -E - >/dev/null 2>&1 ||
      missing+=("libmilter's headers (libmilter-dev, sendmail-milter-devel or libmilter)")
    "$PYTHON" -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null ||
      missing+=("Python's headers (python3-devel)")
  fi
  [ ${#missing[@]} = 0 ] && return
  printf 'Missing: %s\n' "${missing[@]}" >&2
  exit 1
}

# Installs postsift, with the given extras, into .venv.
install_postsift() {
  local stamp=".venv/installed$1"
  [ -x .venv/bin/pip ] || "$PYTHON" -m venv .venv
  cmp -s setup.cfg "$stamp" && return
  echo "Installing postsift$1 into .venv"
  .venv/bin/pip install --quiet --editable ".$1"
  cp setup.cfg "$stamp"
}
