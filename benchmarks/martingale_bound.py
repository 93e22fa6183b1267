"""The martingale bound of a TCN on AR(0.8) and on an ECG, with no prefix and no other setting.

The loss is min(1, err^2 / 4), and each bound includes its Monte-Carlo margin. It is about the
training rows, each given its past, and promises nothing of later rows. The ECG is lead MLII of
record 100 of MIT-BIH, as (x + 0.3) / 0.2. Those two constants are taken as given.
"""

import argparse
import time

import jax
import pandas as pd

import tempgen_jax as tg

MODELS = {"depth 3, kernel 3, width 12": tg.TCN(3, 12, 3), "the default TCN": tg.TCN()}
TERMS = ["mean loss of the draws", "KL", "Monte-Carlo margin", "loss of repeating the last value"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ecg", help="the path of record 100; without it, only AR(0.8) is run")
    parser.add_argument("--seeds", type=int, default=3)
    given, rows = parser.parse_args(), []
    for seed in range(given.seeds):
        path_key, fit_key, draw_key = jax.random.split(jax.random.key(seed), 3)
        series = {"AR(0.8)": tg.AR1(0.8).sample(path_key, 20_000)}
        if given.ecg:
            series["ECG"] = (tg.read(given.ecg, column="MLII").values + 0.3) / 0.2
        for name, x in series.items():
            for about, model in MODELS.items():
                start = time.process_time()
                posterior = tg.fit_posterior(fit_key, model, x, prefix=0)
                found = tg.bounds.martingale(model, posterior, x, key=draw_key)
                row = {"series": name, "model": about, "seed": seed, "bound": found.value}
                row |= {term: found.terms[term] for term in TERMS}
                rows.append(row | {"CPU seconds": time.process_time() - start})
    table = pd.DataFrame(rows).set_index(["series", "model", "seed"]).sort_index()
    print(__doc__, table.to_string(float_format="{:.4g}".format), sep="\n")


if __name__ == "__main__":
    main()
