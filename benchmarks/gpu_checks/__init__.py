"""The parts of benchmarks/gpu_check.py."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
