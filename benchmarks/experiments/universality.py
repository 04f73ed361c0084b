"""Encode-map-decode converges on a compact set of Darcy coefficients."""

import functools

import numpy as np
import skfem
from report import table
from skfem.helpers import dot, grad

import femop
from femop import theory
from femop.solvers import karhunen_loeve

TERMS = ("input_truncation", "output_truncation", "finite_map", "discretization", "actual")
# Encoder modes, decoder modes, and training inputs, which is also the perceptron's width.
SIZES = [(2, 2, 16), (4, 8, 40), (8, 24, 100), (16, 72, 250)]
DIRECTIONS, TESTS = 24, 8


def darcy_on(mesh):
    """Return the map from log a to the P1 solution of -div(a grad u) = 1, zero on the boundary."""
    native = mesh.to_skfem()
    basis = skfem.Basis(native, native.elem())
    stiffness = skfem.BilinearForm(lambda u, v, w: w.a * dot(grad(u), grad(v)))
    load, fixed = skfem.LinearForm(lambda v, _: v).assemble(basis), basis.get_dofs()
    sites = basis.mapping.F(basis.X)

    @functools.cache
    def solution(log_a):
        a = np.exp(log_a(sites.reshape(mesh.dim, -1).T)).reshape(sites.shape[1:])
        u = skfem.solve(*skfem.condense(stiffness.assemble(basis, a=a), load, D=fixed))
        return femop.reconstruct(u, mesh)

    return lambda log_a, points: solution(log_a)(points)


def coefficients(mesh, kernel, count):
    """Return logarithms Σ √λₖ ξₖ eₖ with every |ξₖ| ≤ 1: a compact set."""
    expansion = karhunen_loeve(kernel, mesh, DIRECTIONS)
    return list(map(expansion.field, np.random.default_rng(0).uniform(-1, 1, (count, DIRECTIONS))))


def run(report):
    rows = []
    panels = report.panels(2, xscale="log", yscale="log")
    for axes, (name, length) in zip(panels, [("lshape", 0.9), ("cube", 0.7)], strict=True):
        mesh, kernel = femop.sample_mesh(name).refined(), femop.kernels.gaussian(length)
        truth, inputs = darcy_on(mesh), coefficients(mesh, kernel, TESTS + SIZES[-1][2])
        label, curves, bounded = f"{mesh.dim}D", [], True
        for m, p, count in SIZES:
            encoder = theory.karhunen_loeve_modes(kernel, mesh, m)
            decoder = theory.laplace_modes(mesh, p, "dirichlet")
            layers = theory.fit_finite_map(encoder, truth, decoder, inputs[-count:], width=count)
            G = theory.encode_map_decode(encoder, layers, decoder)
            errors = theory.construction_errors(G, truth, inputs[:TESTS], femop.partition(mesh))
            outputs = decoder.sampled([functools.partial(truth, a) for a in inputs[:TESTS]])
            sizes = np.sqrt(outputs**2 @ decoder.rule.weights)
            curves.append([(getattr(errors, term) / sizes).max() for term in TERMS])
            bounded &= (errors.actual <= errors.bound).all()
            rows.append([label, f"{m}, {p}, {count}", *curves[-1]])
        for term, curve in zip(TERMS, np.transpose(curves), strict=True):
            axes.plot([p for _, p, _ in SIZES], curve, "o-", label=term.replace("_", " "))
        axes.set(title=f"Darcy, {label}", xlabel="decoder modes", ylabel="worst relative L² error")
        actual = np.array(curves)[:, -1]
        report.claim(bounded, f"{label}: no error exceeds the sum of its terms")
        falls = (np.diff(actual) < 0).all() and actual[-1] < actual[0] / 5
        report.claim(falls, f"{label}: the error falls at every step, fivefold in all")
    table(["", "m, p, width", *(term.replace("_", " ") for term in TERMS)], rows)
