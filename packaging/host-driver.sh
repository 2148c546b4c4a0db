# shellcheck shell=bash

# Outside NixOS, Nix's loader does not search the host's folders, and putting one on the library path
# would bring in the host's C library. So this prints a folder of links to NVIDIA's driver alone.
host_driver_folder() {
  local folder name path
  # Hosts that share a home folder may differ in their drivers.
  folder=${RANKPROOF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rankproof}/driver-$HOSTNAME
  mkdir -p "$folder"
  /sbin/ldconfig -p 2>/dev/null | while read -r name _ _ path; do
    # The first of each name is for this machine's own architecture.
    case $name in
      libcuda.so.1 | libnvidia-*.so.*) [ "$name" = "${linked:-}" ] || ln -sfn "$path" "$folder/$name" ;;
    esac
    linked=$name
  done
  echo "$folder"
}
