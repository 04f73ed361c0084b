"""Viscous Burgers on the unit circle, and an FNO trained on it with FFTs at 64 points."""

import functools

import numpy as np
import torch
from fitting import fit

import femop
from femop.neural import Affine

VISCOSITY, DURATION, STEPS, GRID = 0.02, 0.5, 250, 256
TRAINING_POINTS, WIDTH, MODES, DEPTH = 64, 16, 12, 3


def initial_state(seed):
    """Return a periodic function of (n, 1) points, with eight waves of falling size."""
    waves = np.arange(1, 9)
    sizes = np.random.default_rng(seed).standard_normal((8, 2)) @ [1, 1j] * 0.5 / waves**2
    return lambda points: (np.exp(2j * np.pi * points * waves) @ sizes).real


def evolved(samples):
    """Return the final spectrum, by Runge-Kutta steps with the diffusion integrated exactly."""
    k, step = 2 * np.pi * np.arange(GRID // 2 + 1), DURATION / STEPS
    half = np.exp(-VISCOSITY * k**2 * step / 2)

    def push(u):
        return -0.5j * k * step * np.fft.rfft(np.fft.irfft(u) ** 2)

    u = np.fft.rfft(samples)
    for _ in range(STEPS):
        a = push(u)
        b = push(half * (u + a / 2))
        c = push(half * u + b / 2)
        d = push(half**2 * u + half * c)
        u = half**2 * (u + a / 6) + half * (b + c) / 3 + d / 6
    return u


def grid(count):
    return np.arange(count)[:, None] / count


@functools.cache
def final_spectrum(a):
    return evolved(a(grid(GRID)))


def truth(a, points):
    spectrum = final_spectrum(a) / GRID
    waves = np.exp(2j * np.pi * points * np.arange(len(spectrum)))
    return (2 * waves @ spectrum - spectrum[0]).real


class FNO(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.projection = torch.nn.Linear(1, WIDTH), torch.nn.Linear(WIDTH, 1)
        self.local = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in range(DEPTH))
        self.spectral = torch.nn.Parameter(torch.randn(DEPTH, MODES, WIDTH, WIDTH, 2) / WIDTH**2)

    def forward(self, a):
        v = self.lift(a[..., None])
        for local, weights in zip(self.local, torch.view_as_complex(self.spectral), strict=True):
            mixed = torch.einsum("koi,bki->bko", weights, torch.fft.rfft(v, dim=1)[:, :MODES])
            v = torch.nn.functional.gelu(local(v) + torch.fft.irfft(mixed, a.shape[1], dim=1))
        return self.projection(v)[..., 0]

    def as_operator(self):
        """Return the same parameters as an operator that runs on any partition of [0, 1]."""

        def affine(linear):
            return linear.weight.detach().numpy(), linear.bias.detach().numpy()

        spectral = torch.view_as_complex(self.spectral).detach().numpy()
        layers = [
            femop.Layer(femop.kernels.fourier(np.arange(MODES)[:, None], R), *affine(local), "gelu")
            for local, R in zip(self.local, spectral, strict=True)
        ]
        lift, projection = Affine(*affine(self.lift)), Affine(*affine(self.projection))
        return femop.NeuralOperator(layers, lift, projection)


def trained(inputs, steps):
    fine = np.array([a(grid(GRID)) for a in inputs])
    pair = fine, np.fft.irfft(evolved(fine))
    a, u = (torch.tensor(each[:, :: GRID // TRAINING_POINTS]).float() for each in pair)

    def loss(model, batch):
        return torch.mean((model(a[batch]) - u[batch]) ** 2)

    return fit(FNO, loss, len(a), steps).double()
