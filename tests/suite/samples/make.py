"""Writes the files beside it, as PyTorch and FFmpeg save them.

python tests/suite/samples/make.py     (needs torch, and ffmpeg on the path)
"""

import subprocess
from pathlib import Path

import torch

HERE = Path(__file__).parent
# Half a second of 440 Hz. The mean of the channels has an amplitude of 0.4.
RECORDINGS = {"tone.flac": (8000, 3), "tone.mp3": (44100, 2), "tone.m4a": (48000, 2), "tone.ogg": (22050, 1)}

grid = torch.arange(12.0).reshape(3, 4)
tensors = {
    "grid": torch.nn.Parameter(grid),
    "turned": grid.t(),
    "part": grid[1:, 1::2],
    "half": grid[2].bfloat16(),
    "inner": {"count": torch.tensor(7), "flags": torch.tensor([True, False]), "rate": 0.5},
    "empty": torch.zeros(0, 2),
}
torch.save(tensors, HERE / "zip.bin")
torch.save(tensors, HERE / "legacy.bin", _use_new_zipfile_serialization=False)
torch.save(
    torch.nn.Linear(2, 1).state_dict() | {"wide": torch.tensor([9], dtype=torch.uint16)},
    HERE / "state.pt",
    pickle_protocol=4,
)
torch.save(torch.nn.Linear(2, 1), HERE / "module.pt")

for name, (rate, channels) in RECORDINGS.items():
    waves = "|".join(f"{0.8 * (channel + 1) / (channels + 1)}*sin(880*PI*t)" for channel in range(channels))
    source = ["-f", "lavfi", "-i", f"aevalsrc={waves}:s={rate}:d=0.5"]
    settings = ["-sample_fmt", "s16"] if name.endswith("flac") else ["-b:a", "64k"]
    # At that rate FFmpeg's AAC loses a tenth of the tone.
    settings = ["-b:a", "192k", "-aac_is", "0", "-aac_pns", "0"] if name.endswith("m4a") else settings
    subprocess.run(["ffmpeg", "-v", "error", "-y", *source, *settings, "-bitexact", HERE / name], check=True)
