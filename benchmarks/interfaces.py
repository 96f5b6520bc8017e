"""Each feature through each interface that offers it, on a small and a large table, and the worst gaps between them.

Plain HTTP gets its Arrow body ready-made and leaves the answer as bytes. The client and the library get a DataFrame.
A command is a whole process, start-up included, and reads an Arrow file. A fit's time includes its table's upload.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pydantic import BaseModel

import fitline
from benchmarks.data import as_table, linear
from benchmarks.harness import ARROW, Server, arrow_stream, figure, options, picked, print_table, scaled, serve, spread
from benchmarks.ratios import check_same
from fitline.client import Client
from fitline.sklearn import Classifier, Regressor

Work = Callable[[], Any]

INTERFACES = ["HTTP", "client", "library", "command, --url", "command, no server"]
X = "x1 + x2 + x3 + x4 + x5"
FITS: dict[str, dict[str, Any]] = {
    "formula": {"formula": f"y ~ {X} + city"},
    "expressions": {"formula": "log(price) ~ I(x1 / lot) + I(x2 >= 1) + log1p(lot) + x3 * city"},
    "splines": {"formula": "y ~ ns(x1, 5) + ns(x2, 5) + x3"},
    "Fourier and calendar": {"formula": "y ~ x1 + fourier(sold, 365.25, 3) + month(sold) + weekday(sold)"},
    "where": {"formula": f"y ~ {X}", "where": "lot > 3 and city != 'c7'"},
    "latest rows held out": {"formula": f"y ~ {X}", "validation": {"last": 0.2, "by": "sold"}},
    "lasso": {"formula": f"y ~ {X}", "penalty": {"alpha": "cv", "l1_ratio": 1}},
    "binomial": {"formula": f"sale ~ {X} + city", "family": "binomial"},
    "Poisson with an offset": {"formula": f"visits ~ {X} + offset(log(lot))", "family": "poisson"},
    "gamma": {"formula": f"price ~ {X}", "family": "gamma"},
    "Huber": {"formula": f"y ~ {X}", "family": "huber"},
    "quantile": {"formula": f"y ~ {X}", "family": "quantile", "quantile": 0.9},
    "HAC": {"formula": f"y ~ {X}", "covariance": {"type": "HAC"}},
    "two-way clusters": {"formula": f"y ~ {X}", "covariance": {"type": "cluster", "columns": ["shop", "city"]}},
    "absorb": {"formula": f"y ~ {X} | shop + city"},
    "group_by": {"formula": f"y ~ {X}", "group_by": "shop"},
}


@dataclass(frozen=True)
class Feature:
    """One piece of work, as each interface asks for it. None where the interface does not offer it."""

    field: str | None  # The numbers under this name must agree. None compares the answers' whole text.
    http: Work | None = None
    client: Work | None = None
    library: Work | None = None
    command: Sequence[object] | None = None
    before: Work = lambda: None  # Runs before each call, outside its time.


def make_frame(n_rows: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    frame = as_table(*linear(n_rows, 5)).to_pandas()
    lot = random.uniform(1, 9, n_rows)
    return frame.assign(
        id=np.arange(n_rows),
        lot=lot,
        price=np.exp(frame.y / 10),
        sale=frame.y + 3 * random.logistic(size=n_rows) > 3,
        visits=random.poisson(lot * np.exp(frame.x1 / 4)),
        city=np.char.add("c", random.integers(0, 20, n_rows).astype(str)),
        shop=pd.Categorical(random.integers(0, max(n_rows // 100, 2), n_rows)).rename_categories("s{}".format),
        sold=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 2000, n_rows), "D"),
    )


class Bench:
    """One table in the form that each interface takes, and the features on it."""

    def __init__(self, server: Server, client: Client, folder: Path, n_rows: int) -> None:
        self.server = server
        self.client = client
        self.frame = make_frame(n_rows)
        self.body = arrow_stream(self.frame)
        self.file = folder / "table.arrow"
        self.file.write_bytes(self.body)
        self.dataset = client.upload(self.frame, "table").id
        self.stored = cache(lambda fit: client.fit(self.dataset, name=f"m{list(FITS).index(fit)}", **FITS[fit]).id)
        self.fitted = cache(lambda fit: fitline.fit(self.frame, progress=False, **FITS[fit]))

    def features(self) -> dict[str, Callable[[], Feature]]:
        """By label. A feature is made, and its models are fitted, only once it is picked."""
        predict = partial(self.on_rows, "predict", "predict", "prediction")
        kinds = ["expressions", "splines", "Fourier and calendar", "binomial", "absorb", "group_by"]
        table = {
            **{f"fit: {fit}": (self.fit, fit) for fit in FITS},
            **{f"predict: {fit}": (predict, fit) for fit in kinds},
            "predict: intervals": (self.on_rows, "predict", "predict", "upper", "formula", {"interval": "prediction"}),
            "predict: explained": (self.on_rows, "predict", "predict", "baseline", "formula", {"explain": True}),
            "predict: keep": (self.on_rows, "predict", "predict", "id", "formula", {"keep": "id"}),
            "predict: a stored dataset": (self.predict_stored,),
            "evaluate": (self.on_rows, "evaluate", "metrics", "rmse", "formula"),
            "evaluate: binomial": (self.on_rows, "evaluate", "metrics", "auc", "binomial"),
            "drift": (self.on_rows, "drift", "drift", "mean", "formula"),
            "anova": (self.question, "anova", "statistic", "formula"),
            "test": (self.test,),
            "effects": (self.question, "effects", "std_error", "expressions"),
            "effects: binomial": (self.question, "effects", "std_error", "binomial"),
            "covariance": (self.question, "covariance", "matrix", "formula"),
            "residuals": (self.question, "residuals", "leverage", "formula"),
            "diagnostics": (self.question, "diagnostics", "statistic", "formula"),
            "path": (self.question, "history", "validation_loss", "lasso"),
            "levels": (self.listing, "levels", "effect", "absorb", {"column": "shop"}),
            "groups": (self.listing, "groups", "estimate", "group_by", {}),
            "compare": (self.compare,),
            "append": (self.append,),
            "promotion": (self.promote,),
            "a name's history": (self.history,),
            "rollback": (self.roll_back,),
            "prune": (self.prune,),
            **{f"export: {format}": (self.export, format) for format in ("json", "sql", "onnx")},
            "import": (self.import_model,),
            "report": (self.report,),
            "scikit-learn: Regressor": (self.estimator, Regressor, "y", "gaussian"),
            "scikit-learn: Classifier": (self.estimator, Classifier, "sale", "binomial"),
        }
        return {label: partial(*call) for label, call in table.items()}

    def request(self, method: str, path: str, **options: Any) -> Work:
        return lambda: self.server.call(method, path, headers={"Accept": f"{ARROW}, */*;q=0.5"}, **options).content

    def fit(self, fit: str) -> Feature:
        fields = FITS[fit]

        def http() -> bytes:
            dataset = json.loads(self.request("POST", "/datasets", content=self.body)())["id"]
            return self.request("GET", f"/models/{self.server.fit(dataset=dataset, **fields)}")()

        return Feature(
            "estimate" if "penalty" in fields else "std_error",
            http,
            partial(self.client.fit, self.frame, progress=False, **fields),
            lambda: fitline.fit(self.frame, progress=False, **fields).coefficients,
            ["fit", self.file, "--options", json.dumps(fields), "--json"],
            before=partial(self.client.prune, older_than_days=0, keep=1),
        )

    def on_rows(self, method: str, route: str, field: str, fit: str, query: Mapping[str, Any] = {}) -> Feature:
        model = self.stored(fit)
        flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in query.items()]
        return Feature(
            field,
            self.request("POST", f"/models/{model}/{route}", params=query, content=self.body),
            partial(getattr(self.client, method), model, self.frame, **query),
            partial(getattr(self.fitted(fit), method), self.frame, **query),
            [method, model, self.file, *(flags if method == "predict" else ["--json"])],
        )

    def predict_stored(self) -> Feature:
        model = self.stored("formula")
        http = self.request("POST", f"/models/{model}/predict?dataset=table")
        client = partial(self.client.predict, model, "table")
        return Feature("prediction", http, client, command=["predict", model, "table"])

    def question(self, method: str, field: str, fit: str) -> Feature:
        model = self.stored(fit)
        return Feature(
            field,
            self.request("GET", f"/models/{model}/{method}"),
            partial(getattr(self.client, method), model),
            getattr(self.fitted(fit), method),
            [method, model] if method == "residuals" else [method, model, "--json"],
        )

    def test(self) -> Feature:
        model = self.stored("formula")
        hypotheses = ["x1 = x2", "2*x3 + x4 = 1"]
        return Feature(
            "statistic",
            self.request("POST", f"/models/{model}/test", json={"hypotheses": hypotheses}),
            partial(self.client.test, model, hypotheses),
            partial(self.fitted("formula").test, hypotheses),
            ["test", model, *hypotheses, "--json"],
        )

    def listing(self, method: str, field: str, fit: str, query: Mapping[str, str]) -> Feature:
        model = self.stored(fit)
        get = partial(self.server.call, "GET", f"/models/{model}/{method}")

        def http() -> list[Any]:
            pages = [get(params={**query, "limit": 1000}).json()]
            while cursor := pages[-1]["next"]:
                pages.append(get(params={**query, "limit": 1000, "cursor": cursor}).json())
            return pages

        library = getattr(self.fitted(fit), method)
        return Feature(
            field,
            http,
            lambda: list(getattr(self.client, method)(model, **query)),
            lambda: list(library(**query)),
            [method, model, *query.values(), "--limit=0", "--json"],
        )

    def compare(self) -> Feature:
        models = [self.stored("splines"), self.stored("formula")]
        return Feature(
            "loss",
            self.request("POST", "/models/compare", json={"models": models, "dataset": "table"}),
            partial(self.client.compare, models, "table"),
            partial(fitline.compare, [self.fitted("splines"), self.fitted("formula")], self.frame),
            ["compare", *models, "--on=table", "--json"],
        )

    def append(self) -> Feature:
        return Feature(
            "n_rows",
            self.request("POST", f"/datasets/{self.dataset}/rows", content=self.body),
            partial(self.client.append, self.dataset, self.frame),
            command=["append", self.dataset, self.file, "--json"],
            before=partial(self.client.prune, older_than_days=0, keep=1),
        )

    def name(self, *fits: str) -> None:
        for fit in fits:
            self.client.give_name(self.stored(fit), "best")

    def promote(self) -> Feature:
        model = self.stored("formula")
        return Feature(
            "estimate",
            self.request("PUT", f"/models/{model}/names/best?if_better_on=table"),
            partial(self.client.give_name, model, "best", if_better_on="table"),
            command=["models", model, "--give-name=best", "--if-better-on=table", "--json"],
            before=partial(self.name, "splines"),
        )

    def history(self) -> Feature:
        self.name("splines", "formula")
        client = partial(self.client.name, "best")
        return Feature("model_id", self.request("GET", "/names/best"), client, command=["names", "best", "--json"])

    def roll_back(self) -> Feature:
        return Feature(
            "name",
            self.request("POST", "/names/best/rollback"),
            partial(self.client.rollback, "best"),
            command=["names", "best", "--rollback", "--json"],
            before=partial(self.name, "splines", "formula"),
        )

    def prune(self) -> Feature:
        prune = partial(self.client.prune, older_than_days=0, keep=1)
        return Feature(
            "jobs",
            self.request("POST", "/prune", json={"older_than_days": 0, "keep": 1}),
            prune,
            command=["prune", "--older-than-days=0", "--keep=1", "--json"],
            before=lambda: (prune(), self.client.fit(self.frame, progress=False, **FITS["formula"])),
        )

    def export(self, format: str) -> Feature:
        exported = self.client.export(model := self.stored("absorb"))
        return Feature(
            "estimate" if format == "json" else None,
            self.request("GET", f"/models/{model}/export?format={format}"),
            partial(self.client.export, model, format),
            partial(fitline.load(exported).export, format),
            ["export", model, f"--format={format}"],
        )

    def import_model(self) -> Feature:
        (file := self.file.with_name("model.json")).write_bytes(exported := self.client.export(self.stored("absorb")))
        return Feature(
            "estimate",
            self.request("POST", "/models/import", content=exported),
            partial(self.client.import_model, file),
            lambda: fitline.load(file).coefficients,
            ["import", file, "--json"],
        )

    def report(self) -> Feature:
        model = self.stored("formula")
        return Feature(
            "std_error",
            self.request("GET", f"/models/{model}/report"),
            partial(self.client.report, model),
            self.fitted("formula").report,
            ["export", model, "--format=html"],
        )

    def estimator(self, kind: type, target: str, family: str) -> Feature:
        """A fit and its predictions from arrays. The client does the same work, to check and compare it with."""
        rows = self.frame[X.split(" + ")].to_numpy()
        values = self.frame[target].to_numpy()

        def library() -> dict[str, Any]:
            fitted = kind().fit(rows, values)
            return {"mean": fitted.predict_proba(rows)[:, 1] if kind is Classifier else fitted.predict(rows)}

        def client() -> dict[str, Any]:
            return {"mean": self.client.predict(self.client.fit(rows, values, family=family, progress=False), rows)}

        return Feature("mean", client=client, library=library)


def run(*arguments: object) -> bytes:
    command = [Path(sys.executable).with_name("fitline"), *arguments]
    ended = subprocess.run(list(map(str, command)), capture_output=True, check=False)
    if ended.returncode:
        raise RuntimeError(f"{command} failed: {ended.stderr.decode()}")
    return ended.stdout


def decoded(answer: bytes) -> Any:
    if answer.startswith(b"<"):
        return json.loads(answer.partition(b'id="contents">')[2].partition(b"</script>")[0])
    if answer.startswith((b"{", b"[")):
        return json.loads(answer)
    is_arrow = answer.startswith(b"\xff\xff\xff\xff")
    return pa.ipc.open_stream(answer).read_all() if is_arrow else pyarrow.csv.read_csv(pa.BufferReader(answer))


def values_of(answer: Any, field: str) -> Iterator[Any]:
    """Whatever stands under `field`, at any depth, in any interface's kind of answer."""
    if isinstance(answer, bytes):
        yield from values_of(decoded(answer), field)
    elif isinstance(answer, pa.Table | pd.DataFrame):
        yield answer[field]
    elif isinstance(answer, BaseModel | dict):
        for name, value in dict(answer).items():
            yield from [value] if name == field else values_of(value, field)
    elif isinstance(answer, list):
        for each in answer:
            yield from values_of(each, field)


def check_agreement(label: str, field: str | None, answers: Mapping[str, Any]) -> None:
    def essence(answer: Any) -> np.ndarray:
        if field is None:
            return np.array([hash(answer)], str)
        return np.concatenate([np.ravel(each) for each in values_of(answer, field) if each is not None])

    first, *others = map(essence, answers.values())
    for interface, other in zip(list(answers)[1:], others, strict=True):
        compare = np.testing.assert_array_equal if first.dtype.kind == "U" else partial(check_same, label)
        try:
            compare(other, first)
        except AssertionError as error:
            raise AssertionError(f"{label}: the {interface} disagrees.") from error


def measure(label: str, feature: Feature, places: Sequence[str], given: Namespace) -> dict[str, list[float]]:
    """Milliseconds by interface, taken in turns. All but the commands, which always start cold, are warmed first."""
    commands = [feature.command and partial(run, *feature.command, place) for place in places]
    offered = zip(INTERFACES, [feature.http, feature.client, feature.library, *commands], strict=True)
    works = {interface: work for interface, work in offered if work and interface.startswith(tuple(given.through))}
    answers = {}

    def milliseconds(interface: str) -> float:
        feature.before()
        started = time.perf_counter()
        answer = works[interface]()
        taken = time.perf_counter() - started
        answers[interface] = answer.encode() if isinstance(answer, str) else answer
        return 1000 * taken

    for interface in works:
        if not interface.startswith("command"):
            milliseconds(interface)
    rounds = [{interface: milliseconds(interface) for interface in works} for _ in range(given.repeats)]
    if answers:
        check_agreement(label, feature.field, answers)
    return {interface: [taken[interface] for taken in rounds] for interface in works}


def report(n_rows: int, given: Namespace) -> list[tuple[str, dict[str, float]]]:
    """Print one size's table, and return each feature's median times."""
    medians = []

    def rows(bench: Bench, places: Sequence[str]) -> Iterator[list[str]]:
        for label, make in bench.features().items():
            if picked(given, label):
                times = measure(label, make(), places, given)
                medians.append((f"{label}, {n_rows:,} rows", {name: median(each) for name, each in times.items()}))
                yield [label, *(spread(times[name]) if name in times else "–" for name in INTERFACES)]

    with (
        tempfile.TemporaryDirectory(prefix="fitline-bench-") as folder,
        serve(data_dir=Path(folder, "data")) as server,
        Client(server.url, api_key="") as client,
    ):
        places = [f"--url={server.url}", f"--data-dir={folder}/data"]
        title = f"{n_rows:,} rows, in ms (– is not offered)"
        print_table(title, ["feature", *INTERFACES], rows(Bench(server, client, Path(folder), n_rows), places))
    return medians


def worst_gaps(medians: Sequence[tuple[str, dict[str, float]]], interface: str) -> Iterator[list[str]]:
    """The three features on which it loses the most time to the quickest interface."""
    offered = [(label, times) for label, times in medians if interface in times]
    for label, times in sorted(offered, key=lambda each: min(each[1].values()) - each[1][interface])[:3]:
        quickest = min(times, key=times.__getitem__)
        figures = (times[interface], times[quickest], times[interface] / times[quickest])
        ours, theirs, ratio = map(figure, figures)
        yield [interface, label, f"{ours} ms", f"{quickest}, {theirs} ms", f"{ratio}×"]


def main(given: Namespace) -> None:
    warnings.simplefilter("ignore", fitline.FitlineWarning)
    medians = [each for n_rows in given.rows or (1000, scaled(given, 1_000_000)) for each in report(n_rows, given)]
    gaps = (row for interface in INTERFACES for row in worst_gaps(medians, interface))
    print_table("Each interface's worst gaps", ["interface", "feature", "time", "the quickest", "ratio"], gaps)


if __name__ == "__main__":
    parser = options(__doc__, repeats=1)
    parser.add_argument("--rows", type=int, nargs="+", help="the tables' sizes, in place of 1,000 and 1,000,000")
    parser.add_argument("--through", nargs="+", default=INTERFACES, help="only the interfaces whose names start so")
    main(parser.parse_args())
