"""The training loop of the experiments' models."""

import torch

BATCH = 16


def fit(build, loss, samples, steps):
    """Return the seeded model `build()`, after Adam has lowered `loss(model, sample indices)`."""
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the models are small, and one thread repeats its rounding
    model = build()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for batch in torch.randint(samples, (steps, BATCH)):
        optimizer.zero_grad()
        loss(model, batch).backward()
        optimizer.step()
        schedule.step()
    return model
