"""Boot arm64 Debian under qemu-system, with real systemd and no network, and check the package.

    python scripts/check_in_vm.py work        # as root, with the [rknn] and [dev] extras

It needs the Debian packages that .ci/run installs, and qemu-system-arm, device-tree-compiler,
e2fsprogs, kmod and cpio. The NPU is the tests' stand-in; the checks are in check_in_vm_guest.py.
"""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from edge_judge.box.package import make_package
from edge_judge.box.wheels import download_dependencies

SCRIPTS = Path(__file__).absolute().parent
sys.path.insert(0, str(SCRIPTS.parent / "tests"))
from support.board_bundle import make_board_bundle  # noqa: E402

DEBIAN = (
    "systemd,systemd-sysv,dbus,python3,libstdc++6,dash,coreutils,busybox-static,mount,"
    "linux-image-arm64"
)
MODULES = ("virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "virtio_gpu")
MACHINE = ["qemu-system-aarch64", "-cpu", "cortex-a76", "-smp", "2", "-m", "2048", "-nic", "none"]
INIT = """#!/busybox sh
/busybox mount -t devtmpfs dev /dev
for module in {modules}; do /busybox insmod /$module; done
/busybox mount -t ext4 /dev/vda /root && exec /busybox switch_root /root /lib/systemd/systemd
"""
UNITS = {
    "stand-in-npu": "[Unit]\nBefore=edge-judge.service\n"
    "[Service]\nEnvironment=PYTHONPATH=/test/lib\n"
    "ExecStartPre=/bin/chown root:video /dev/dri/renderD129\n"
    "ExecStartPre=/bin/chmod 660 /dev/dri/renderD129\n"
    "ExecStart=/usr/bin/python3 /test/stand_in_npu.py /test/graphs /run/stand-in-npu.sock\n"
    "ExecStartPost=/bin/sh -c 'until [ -S /run/stand-in-npu.sock ]; do sleep 1; done'\n"
    "TimeoutStartSec=600\n",
    "check": "[Unit]\nAfter=stand-in-npu.service\n[Service]\nEnvironment=HOME=/root\n"
    "ExecStart=/usr/bin/python3 -u /test/check_in_vm_guest.py\nStandardOutput=tty\n"
    "StandardError=tty\nTTYPath=/dev/console\n",
}


def run(*command: object, **options) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def make_root(work: Path) -> Path:
    if not (debian := work / "debian").exists():
        extract = ["mmdebstrap", "--quiet", "--variant=extract", "--architectures=arm64"]
        run(*extract, f"--include={DEBIAN}", "bookworm", debian)
    shutil.rmtree(root := work / "root", ignore_errors=True)
    run("cp", "-a", debian, root)
    for name in ("dev", "proc", "sys", "run", "root", "var/tmp", "var/cache", "test/lib"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "tmp").mkdir(exist_ok=True)
    (root / "etc/machine-id").write_text("0123456789abcdef0123456789abcdef\n")
    run("systemd-sysusers", f"--root={root}", stderr=subprocess.DEVNULL)
    (wants := root / "etc/systemd/system/multi-user.target.wants").mkdir(
        parents=True, exist_ok=True
    )
    for name, text in UNITS.items():
        (wants.parent / f"{name}.service").write_text(text)
        (wants / f"{name}.service").symlink_to(f"../{name}.service")
    return root


def add_test_files(work: Path, test: Path) -> None:
    if not (work / "model/bundle").exists():
        shutil.rmtree(work / "model", ignore_errors=True)
        make_board_bundle(work / "model")
    shutil.copytree(work / "model/graphs", test / "graphs")
    shutil.copy(SCRIPTS / "check_in_vm_guest.py", test)
    shutil.copy(SCRIPTS.parent / "tests/board/stand_in_npu.py", test)
    source = SCRIPTS.parent / "tests/board/stand_in_runtime.c"
    run("aarch64-linux-gnu-gcc", "-O2", "-shared", "-fPIC", "-o", test / "librknnrt.so", source)
    shutil.rmtree(wheels := work / "wheels", ignore_errors=True)
    download_dependencies(wheels, "3.11", ["sim"])
    for wheel in (*wheels.glob("onnxruntime-*"), *wheels.glob("numpy-*")):
        zipfile.ZipFile(wheel).extractall(test / "lib")
    (work / "config.toml").write_text("memory_mb = 600\n")
    make_package([work / "model/bundle"], work / "config.toml", "3.11", work / "package.tar")
    run("tar", "xf", work / "package.tar", "-C", test)


def make_boot_files(work: Path, root: Path) -> Path:
    [kernel] = root.glob("boot/vmlinuz-*")
    release = kernel.name.removeprefix("vmlinuz-")
    run("depmod", "-b", root, release)
    shutil.rmtree(initial := work / "initial", ignore_errors=True)
    for name in ("dev", "root"):
        (initial / name).mkdir(parents=True)
    needs = run("modprobe", "-d", root, "-S", release, "--show-depends", "-a", *MODULES)
    modules = dict.fromkeys(
        Path(line.split()[1]) for line in needs.splitlines() if "insmod" in line
    )
    for file in (*modules, root / "bin/busybox"):
        shutil.copy(file, initial)
    (initial / "init").write_text(INIT.format(modules=" ".join(module.name for module in modules)))
    (initial / "init").chmod(0o755)
    names = "\n".join(path.name for path in initial.iterdir())
    run("cpio", "--quiet", "-o", "-H", "newc", "-O", work / "initrd", cwd=initial, input=names)
    shutil.rmtree(root / "lib/modules")
    run(*MACHINE, "-display", "none", "-machine", f"virt,dumpdtb={work / 'board.dtb'}")
    run(
        "fdtput",
        "-t",
        "s",
        work / "board.dtb",
        "/",
        "compatible",
        "linux,dummy-virt",
        "rockchip,rk3588",
    )
    run("mke2fs", "-q", "-F", "-t", "ext4", "-d", root, work / "disk.img", "3G")
    return kernel


def main(work: Path) -> int:
    work.mkdir(exist_ok=True)
    root = make_root(work)
    add_test_files(work, root / "test")
    kernel = make_boot_files(work, root)
    command = [*MACHINE, "-machine", "virt", "-nographic", "-dtb", work / "board.dtb"]
    command += ["-kernel", kernel, "-initrd", work / "initrd"]
    command += ["-append", "quiet console=ttyAMA0 systemd.mask=serial-getty@ttyAMA0.service"]
    command += ["-drive", f"file={work / 'disk.img'},format=raw,if=virtio"]
    command += ["-device", "virtio-gpu-pci,romfile="] * 2  # the second gives a real renderD129
    passed = False
    with subprocess.Popen(
        ["timeout", "3600", *command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as machine:
        for line in machine.stdout:
            print(line.decode(errors="replace").rstrip(), flush=True)
            passed |= b"ALL CHECKS PASSED" in line
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
