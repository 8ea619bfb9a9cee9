"""The NPU's temperature and clock, as the kernel gives them."""

import contextlib
from pathlib import Path

DEVFREQ = Path("/sys/class/devfreq/fdab0000.npu")
THERMAL = Path("/sys/class/thermal")


def npu_readings() -> dict[str, float]:
    """Empty on any other machine."""
    readings = {}
    with contextlib.suppress(OSError, ValueError):
        readings["frequency_mhz"] = int((DEVFREQ / "cur_freq").read_text()) / 1e6
    for zone in THERMAL.glob("thermal_zone*"):
        with contextlib.suppress(OSError, ValueError):
            if (zone / "type").read_text().strip() == "npu-thermal":
                readings["temperature_c"] = int((zone / "temp").read_text()) / 1000
    return readings
