"""A few training steps that give the same bits in every run on one model of GPU.

rankproof verify -- python3 training_step.py {out}
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch

STEPS, BATCH, WIDTH = 5, 512, 1024


def make_deterministic() -> None:
    # cuBLAS reads this when it starts. Without it, its results can depend on its workspace.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = False
    torch.manual_seed(0)


def main(out: Path) -> None:
    make_deterministic()
    # rankproof shows the program one GPU, and none with `--backend cpu`.
    device = "cpu" if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else "cuda"
    layers = [torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.GELU(), torch.nn.Linear(4 * WIDTH, WIDTH)]
    model = torch.nn.Sequential(*layers).to(device)
    inputs, targets = torch.randn(2, BATCH, WIDTH).to(device)
    for _ in range(STEPS):
        with torch.autocast(device, dtype=torch.bfloat16):
            loss = torch.nn.functional.mse_loss(model(inputs), targets)
        model.zero_grad()
        loss.backward()
        with torch.no_grad():
            for weights in model.parameters():
                weights -= 0.1 * weights.grad
    # A small gradient can vanish in its weight's rounding, so the gradients are written too.
    arrays = {name: weights.detach().cpu().numpy() for name, weights in model.named_parameters()}
    arrays |= {f"{name}.grad": weights.grad.cpu().numpy() for name, weights in model.named_parameters()}
    np.savez(out / "step.npz", **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
