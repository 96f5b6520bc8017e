"""The curve example as a PyTorch training loop. Reads a JSON request on standard input, and prints its answer."""

import json
import sys
import time

import torch
from torch.utils.data import DataLoader, TensorDataset

request = json.load(sys.stdin)
solver = request["solver"]
torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)  # batches this small only lose by threads

powers = torch.tensor(request["x"])[:, None] ** torch.arange(1, 7)
target = torch.tensor(request["y"])[:, None]
held_out = torch.randperm(len(target)) < request["held_out"]
batches = DataLoader(TensorDataset(powers[~held_out], target[~held_out]), solver["batch_size"], solver["shuffle"])
model = torch.nn.Linear(6, 1)
if solver["init"] == "zeros":
    for parameter in model.parameters():
        torch.nn.init.zeros_(parameter)
optimizer = torch.optim.AdamW(model.parameters(), lr=solver["learning_rate"], eps=solver["eps"], fused=True)

start, validation_losses = time.perf_counter(), []
for _ in range(solver["epochs"]):
    for features, truth in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(features), truth).backward()
        optimizer.step()
    with torch.no_grad():
        validation_losses.append(torch.nn.functional.mse_loss(model(powers[held_out]), target[held_out]).item())
seconds = time.perf_counter() - start
json.dump({"seconds": seconds, "coefficients": model.bias.tolist() + model.weight[0].tolist()}, sys.stdout)
