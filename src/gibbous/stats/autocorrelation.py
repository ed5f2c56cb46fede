"""Integrated autocorrelation times, τ = ½ + Σ ρ(k)."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

WINDOW_TAUS = 6


def lagged_sums(traces: NDArray[np.float64]) -> NDArray[np.float64]:
    """Sums of products of deviations at lags from 0 to half a chain, from traces (observables, chains, draws)."""
    draws = traces.shape[2]
    deviations = traces - traces[:, :1, :1]
    deviations -= deviations.mean(axis=(1, 2), keepdims=True)
    length = fft.next_fast_len(draws + draws // 2 + 1, real=True)
    spectrum = fft.rfft(deviations, length)
    return fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=1), length)[:, : draws // 2 + 1]


def integrated_time(traces: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """τ and its degrees of freedom, from traces of shape (observables, chains, draws) with 4 draws or more.

    Lags are summed until the window is six times τ (Sokal's rule) and a pair of lags has turned negative (Geyer's), so
    that a faint, slow tail is not cut off. Deviations are from the mean of all chains, so an offset between chains
    counts as correlation. τ is at least ½, and infinite for a constant.
    """
    _, chains, draws = traces.shape
    covariance = lagged_sums(traces)
    moved = covariance[:, 0] > 0
    rho = covariance[:, 1:] / np.where(moved, covariance[:, 0], 1.0)[:, None]

    running = 0.5 + np.cumsum(rho, axis=1)
    lags = np.arange(1, rho.shape[1] + 1)
    faded = np.logical_or.accumulate(rho + np.roll(rho, -1, axis=1) <= 0, axis=1)
    closed = faded & (lags >= WINDOW_TAUS * running)
    closed[:, -1] = True
    last = closed.argmax(axis=1)
    terms = 2 * lags[last] + 1
    # Subtracting the sample mean takes about 1 / (effective draws) from each term of the sum.
    tau = running[np.arange(len(last)), last] * (1 + terms / (chains * draws))
    return np.where(moved, np.maximum(tau, 0.5), np.inf), np.maximum(chains * draws / terms, 1.0)
