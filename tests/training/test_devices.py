"""`auto` says when it cannot give what the machine could."""

import sysconfig

import pytest
import torch

from detectors.errors import UserError
from detectors.training import devices

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Puts a script of that name on the path of a machine whose PyTorch sees no GPU."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(body):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


@pytest.mark.parametrize(("build", "cause"), [(None, "built without CUDA"), ("13.0", "with driver 470.82")])
def test_a_gpu_that_torch_cannot_use_is_named_with_the_cause(nvidia_smi, monkeypatch, caplog, build, cause):
    nvidia_smi("echo Tesla T4, 470.82")
    monkeypatch.setattr(torch.version, "cuda", build)
    assert devices.pick_device("auto") == CPU
    assert "Tesla T4" in caplog.text and cause in caplog.text
    with pytest.raises(UserError, match=cause):
        devices.pick_device("cuda")


def test_nothing_is_said_where_no_gpu_is_present_or_wanted(nvidia_smi, monkeypatch, caplog):
    assert devices.pick_device("auto") == CPU
    nvidia_smi("exit 9")
    assert devices.pick_device("auto") == CPU
    nvidia_smi("echo Tesla T4, 470.82")
    assert devices.pick_device("cpu") == CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.pick_device("auto") == CPU
    assert caplog.text == ""


def test_a_card_older_than_torchs_kernels_is_passed_over(monkeypatch, caplog):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    assert devices.pick_device("auto") == CPU
    assert "no kernel image" in caplog.text


@pytest.mark.parametrize("setting", ["auto", True])
def test_without_pythons_headers_a_run_is_eager_and_says_why(monkeypatch, tmp_path, caplog, setting):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    assert not devices.pick_compile(setting, CUDA, 88_000, 16 * 800 * 1344, canvases=3)
    assert "Python.h" in caplog.text


@pytest.mark.parametrize(
    ("native", "allowed", "expected"),
    [(True, True, torch.bfloat16), (False, True, torch.float32), (True, False, torch.float32)],
)
def test_a_cpu_takes_bfloat16_only_where_it_is_native(monkeypatch, native, allowed, expected):
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: native)
    assert devices.pick_precision("auto", CPU, allowed) == expected
    assert devices.pick_precision("float32", CPU, allowed) == torch.float32
