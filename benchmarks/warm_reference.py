"""The time of a `reference` check whose results are all cached, beside that of another checkout.

usage: warm_reference.py FOLDER CHECKOUT [MODEL...]    (needs a GPU; the export needs more)
"""

import sys
from pathlib import Path

from measure import ENVIRONMENT, PYTEST, goal, medians, run
from zoo import exported
from zoo.cases import Case


def main(folder, other, model):
    case = Case(folder, model, "fp32")
    _, reference = case.write()
    case.configure(f'reference = "{reference}"\nkernels = "generic"')

    def check(checkout):
        path = f"{checkout}:{ENVIRONMENT.get('PYTHONPATH', '')}"
        cache = case.folder / f"cache-{checkout.name}"
        command = [*PYTEST, "--trt", "-k", "reference"]
        return lambda: run(command, case.folder, PYTHONPATH=path, PYTEST_TRT_CACHE_DIR=str(cache))

    contenders = {"this": check(Path(__file__).absolute().parents[1]), "other": check(other)}
    print(f"{model}, cold:", *(f"{name} {each()[0]:.1f} s" for name, each in contenders.items()))
    seconds = medians(3, **contenders)
    goal(f"{model}: warm, this over the other", seconds["this"] / seconds["other"], 1.2)


if __name__ == "__main__":
    home, models = Path(sys.argv[1]).absolute(), sys.argv[3:] or ("resnet18", "minilm")
    exported(home, models)
    for name in models:
        main(home, Path(sys.argv[2]).absolute(), name)
