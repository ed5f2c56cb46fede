"""Draw the README's picture: `python docs/picture.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

from gibbous import ising, queueing, report
from gibbous.report.page import STYLE

DOCS = Path(__file__).parent

if __name__ == "__main__":
    magnet = ising.sample(ising.lattice((96, 96)), 0.43, method="cluster", precision=0.03, seed=1)
    scan = ising.scan(ising.lattice((16, 16)), [k / 50 for k in range(10, 36)], precision=0.03, seed=1)
    shop = queueing.estimate(queueing.read(DOCS.parent / "examples" / "shop.csv"))
    with plt.style.context(STYLE):
        figure, axes = plt.subplots(1, 3, figsize=(11.5, 3), width_ratios=(2, 2.2, 3), layout="constrained")
        report.plot_lattice(magnet, axes[0])
        report.plot_curve(scan, axes[1], quantity="specific_heat")
        report.plot_capacity(queueing.capacity(shop, queueing.Target(0.3, percentile=95), seed=1), axes[2])
        figure.align_titles()
        figure.savefig(path := DOCS / "plots.png", dpi=110)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
