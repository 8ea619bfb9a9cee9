#!/usr/bin/env bash
# Make a small arm64 Debian root that looks enough like an RK3588 for RKNNLite, under qemu-user.
# Needs Debian's mmdebstrap, qemu-user-static, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
set -euo pipefail
root=${1:?usage: make_root.sh FOLDER}
if [ ! -x "$root/usr/bin/python3.11" ]; then
  rm -rf "$root"
  mmdebstrap --quiet --variant=extract --architectures=arm64 \
    --include=python3,libstdc++6 bookworm "$root"
fi
mkdir -p "$root/proc/device-tree" "$root/dev/dri"
printf 'rockchip,rk3588-evb\0rockchip,rk3588\0' > "$root/proc/device-tree/compatible"
install -m 666 /dev/null "$root/dev/dri/renderD129"
aarch64-linux-gnu-gcc -O2 -Wall -Werror -shared -fPIC \
  -o "$root/usr/lib/librknnrt.so" "$(dirname "$0")/stand_in_runtime.c"
