"""The commands, against a server."""

import csv
import io
import json
import signal
import socket
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

from fitline.cli.fit import FitFlags
from fitline.cli.options import ReadFlags
from fitline.tables.options import ReadOptions
from tests.api.helpers import eventually
from tests.cli.commands import ENDLESS, ENDLESS_SOLVER, HOUSES, Command


@pytest.fixture
def fitline(server, tmp_path):
    return Command(tmp_path, url=server.url)


@pytest.fixture(scope="module")
def prices(server, tmp_path_factory):
    command = Command(tmp_path_factory.mktemp("cli"), url=server.url)
    return command.json("fit", HOUSES, "--target", "price", "--name", "cli-prices")


@pytest.fixture(scope="module")
def reference():
    return smf.ols("price ~ area + rooms", pd.read_csv(HOUSES)).fit()


def test_a_fit_prints_the_summary_and_no_bar_into_a_pipe(fitline, client):
    done = fitline("fit", "-", "-t", "price", "--name", "cli-piped", input=HOUSES.read_text())
    assert done.stdout.strip() == client.get("/models/cli-piped/summary").text.strip()
    assert done.stderr.strip().endswith("fitline predict cli-piped FILE")
    assert "\x1b" not in done.stderr
    assert not (fitline.folder / "data").exists()


def test_a_warning_is_shown_once(fitline):
    (fitline.folder / "gap.csv").write_text(HOUSES.read_text() + "250000,,3\n")
    assert fitline("fit", "gap.csv", "-t", "price").stderr.count("rows were dropped") == 1
    with fitline.on_terminal("fit", "gap.csv", "-t", "price") as (_, read):
        assert read().count("rows were dropped") == 1


def test_json_holds_the_model_and_its_metrics(fitline, prices, reference):
    assert [each["estimate"] for each in prices["coefficients"]] == pytest.approx(reference.params.tolist())
    assert prices["metrics"]["train"]["r2"] == pytest.approx(reference.rsquared)
    assert fitline.json("evaluate", "cli-prices", HOUSES)["r2"] == pytest.approx(reference.rsquared)
    assert fitline.json("models", "cli-prices") == prices


def test_flags_become_the_fields_of_a_fit(fitline):
    flags = "-f poly(area,2) --no-intercept --holdout 0.25 --seed 7 --weights rooms --weights-kind frequency"
    flags += ' --alpha 0.5 --l1-ratio 0.1 --epochs 500 --missing error --options {"penalty":{"standardize":false}}'
    spec = fitline.json("fit", HOUSES, "-t", "log(price)", *flags.split())["spec"]

    assert (spec["intercept"], spec["seed"], spec["missing"], spec["validation"]["fraction"]) == (
        False,
        7,
        "error",
        0.25,
    )
    assert (len(spec["features"]), spec["solver"]["method"], spec["solver"]["epochs"]) == (1, "gd", 500)
    assert spec["weights"] == {"column": "rooms", "kind": "frequency"}
    assert spec["penalty"] == {"alpha": 0.5, "l1_ratio": 0.1, "standardize": False}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ({"cluster": ["city"]}, {"covariance": {"type": "cluster", "column": "city"}}),
        ({"cluster": ["city", "year"]}, {"covariance": {"type": "cluster", "columns": ["city", "year"]}}),
        ({"lags": 0}, {"covariance": {"type": "HAC", "lags": 0}}),
        ({"robust": "HC3", "exclude": ["id"]}, {"covariance": {"type": "HC3"}, "exclude": ["id"]}),
        ({"alpha": "cv", "folds": 3}, {"penalty": {"alpha": "cv"}, "validation": {"folds": 3}}),
        ({"validate_on": "test.csv"}, {"validation": {"dataset": "test.csv"}}),
        ({"last": 0.2, "by": "day", "where": "x > 0"}, {"validation": {"last": 0.2, "by": "day"}, "where": "x > 0"}),
    ],
)
def test_a_flag_sets_its_field_and_no_other(flags, options):
    assert FitFlags(**flags).as_options() == options


def test_every_read_option_has_a_flag():
    assert list(ReadFlags().as_options()) == list(ReadOptions.model_fields)


def test_predictions_go_to_standard_output_or_a_file(fitline, prices, reference):
    rows = list(csv.DictReader(io.StringIO(fitline("predict", "cli-prices", HOUSES, "--interval=confidence").stdout)))
    expected = reference.get_prediction().summary_frame()
    assert [float(row["lower"]) for row in rows] == pytest.approx(expected["mean_ci_lower"].tolist())

    done = fitline(
        "predict", prices["id"], "-", "--invalid=null", "--json", "-o", "out", input="area,rooms\n90,3\n90,\n"
    )
    assert done.stdout == ""
    assert json.loads((fitline.folder / "out").read_text())["predictions"][1] is None
    assert json.loads(done.stderr)["warning"]["code"] == "invalid_rows"


def test_no_file_is_lost_to_a_failure_or_a_slip(fitline, prices):
    (file := fitline.folder / "rows.csv").write_text("area,rooms\n90,3\n")
    fitline("predict", "absent", HOUSES, "-o", file, code=1)
    fitline("predict", "cli-prices", "rows.csv", "-o", file, code=1)
    assert file.read_text() == "area,rooms\n90,3\n"


def test_a_reader_that_leaves_early_ends_the_command_quietly(fitline, prices):
    with fitline.started("predict", "cli-prices", HOUSES) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


def test_a_model_is_exported_imported_named_and_deleted(fitline, client, prices):
    fitline("export", "cli-prices", "-o", "prices.sql")
    assert (fitline.folder / "prices.sql").read_bytes() == client.get("/models/cli-prices/export?format=sql").content
    copy = fitline("import", "-", input=fitline("export", "cli-prices").stdout).stdout.strip()

    assert fitline.json("models", copy, "--give-name", "cli-copy")["coefficients"] == prices["coefficients"]
    assert fitline("models", "--name", "cli-copy").stdout.splitlines()[1].split()[:2] == [copy, "cli-copy"]
    assert "add --force." in fitline("models", copy, "--delete", code=1).stderr
    fitline("models", copy, "--delete", "--force")
    assert client.get(f"/models/{copy}").status_code == 404


def test_a_dataset_is_listed_shown_and_deleted(fitline, client):
    dataset = client.post("/datasets", json=[{"size": 1.5}]).json()["id"]
    assert [each["id"] for each in fitline.json("datasets", "--limit", 1)] == [dataset]
    assert fitline("datasets", dataset).stdout.splitlines()[1].split() == ["size", "number", "0", "-"]
    fitline("datasets", dataset, "--delete")
    assert client.get(f"/datasets/{dataset}").status_code == 404


def test_a_job_is_listed_cancelled_and_followed(fitline, client, prices):
    solver = ENDLESS_SOLVER
    job = client.post("/fit", json={"dataset": prices["dataset_id"], "target": "price", "solver": solver}).json()["id"]
    assert fitline.json("jobs", "latest", "--cancel")["status"] == "cancelled"
    assert fitline("jobs", "--status=cancelled").stdout.splitlines()[1].split()[:2] == [job, "cancelled"]
    assert "was cancelled" in fitline("jobs", job, "--wait", code=1).stderr


def test_a_way_out_is_given_as_a_flag_that_works(fitline):
    lines = [f"{n}.5,{n * n}" for n in range(30)]
    (fitline.folder / "odd.csv").write_text("\n".join(["lot size,price", *lines, "not known,5", ""]))
    refusal = fitline("fit", "odd.csv", "-t", "price", code=1).stderr.splitlines()[-1]
    assert "--na='not known'" in refusal
    assert "--types='lot size:category'" in refusal
    assert fitline.json("fit", "odd.csv", "-t", "price", "--na=not known")["rows_dropped"] == 1


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["fit", HOUSES, "-t", "prce"], 1, "Did you mean 'price'?"),
        (["fit", "absent.csv", "-t", "price"], 1, "no file or dataset 'absent.csv'"),
        (["predict", "cli-prices", "."], 1, "Is a directory"),
        (["predict", "cli-prices", HOUSES, "-o", "absent/out.csv"], 1, "No such file"),
        (["predict", "cli-prices", HOUSES, "--sheet", "\udcff"], 1, "not valid text"),
        (["models", "absent"], 1, "`fitline models` lists them"),
        (["fit", HOUSES, "-t", "price", "--folds=3", "--holdout=0.2"], 2, "only one of"),
        (["fit", HOUSES, "-t", "price", "--options", "{"], 2, "not JSON"),
        (["models", "--url=localhost", "--data-dir=here"], 2, "--data-dir or --store"),
    ],
)
def test_a_mistake_is_told_in_words_and_by_the_exit_code(fitline, prices, arguments, code, words):
    done = fitline(*arguments, code=code)
    assert words in done.stderr
    assert done.stdout == ""


def test_a_service_that_is_away_has_its_own_exit_code(fitline):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        done = fitline("models", "--json", "--url", f"127.0.0.1:{refusing.getsockname()[1]}", code=3)
    assert json.loads(done.stderr)["error"]["code"] == "unreachable"


def test_the_key_comes_from_the_environment(start_server, tmp_path):
    url = start_server(api_key="secret").url
    assert "FITLINE_API_KEY" in Command(tmp_path)("models", "--url", url, code=1).stderr
    assert Command(tmp_path, api_key="secret").json("models", "--url", url) == []


def test_a_terminal_shows_a_bar_and_ctrl_c_cancels_the_job(fitline, client):
    with fitline.on_terminal("fit", HOUSES, "-t", "price", *ENDLESS) as (process, read):
        assert "━" in read(until="loss")
        process.send_signal(signal.SIGINT)
        rest = read()
        assert process.wait() == 130
    assert "\x1b[?25h" in rest  # The cursor is back.
    assert "Traceback" not in rest
    assert client.get("/jobs/latest").json()["status"] == "cancelled"


def test_being_terminated_cancels_the_job_too(fitline, client):
    with fitline.started("fit", HOUSES, "-t", "price", *ENDLESS) as process:
        eventually(lambda: any(job["progress"]["epoch"] for job in client.get("/jobs?status=running").json()["items"]))
        process.terminate()
        assert process.wait() == 143
    assert client.get("/jobs/latest").json()["status"] == "cancelled"


def test_names_are_neither_markup_nor_escapes_on_a_terminal(fitline):
    target, feature = "[bold]y[/x]\x1b]0;title\x07", "x\x1b[2J\x9b2J"
    (fitline.folder / "odd.json").write_text(json.dumps([{target: n * n, feature: n} for n in range(9)]))
    for arguments in (
        ["fit", "odd.json", "-t", target, "--name", "cli-odd"],
        ["models", "--name", "cli-odd"],
        ["jobs", "latest"],
        ["predict", "cli-odd", "odd.json", "--explain"],
        ["export", "cli-odd", "--format=sql"],
    ):
        with fitline.on_terminal(*arguments) as (process, read):
            shown = read()
            assert process.wait() == 0, shown
        assert "[bold]y[/x]" in shown or "[2J" in shown
        assert not any(escape in shown for escape in ("\x1b]", "\x07", "\x1b[2J", "\x9b"))


def test_help_loads_neither_the_client_nor_the_server():
    program = "import sys, fitline.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "typer" in loaded
    assert not loaded & {"httpx", "pydantic", "numpy", "pyarrow", "fastapi"}


def test_a_name_takes_another_target_only_by_force(fitline):
    model = fitline.json("fit", HOUSES, "-t", "price", "--name", "cli-meaning")["id"]
    refit = ("fit", HOUSES, "-t", "log(price)", "--name", "cli-meaning", "--unseen", "average")
    assert "add --force" in fitline(*refit, code=1).stderr
    assert fitline.json(*refit, "--force")["spec"]["unseen"] == "average"
    assert fitline.json("models", model, "--give-name", "cli-meaning", "--force")["names"] == ["cli-meaning"]


def test_plain_coefficients_are_imported_listed_and_shown(server, tmp_path):
    fitline = Command(tmp_path, url=server.url)
    fitline("import", "-", "--name=cli-plain", input='{"intercept": 1, "coefficients": {"area": 2}}')
    assert fitline("predict", "cli-plain", "-", input="area\n3\n").stdout.split()[1] == "7"
    assert fitline("models", "--name=cli-plain").stdout.split()[-4:] == ["-", "-", "-", "y"]
    assert "plain coefficients" in fitline("models", "cli-plain").stdout


def test_an_upload_names_a_dataset_for_later_commands(fitline):
    stored = fitline.json("upload", HOUSES, "--name", "cli-uploaded")
    assert (stored["names"], stored["n_rows"]) == (["cli-uploaded"], 200)
    assert "cli-uploaded" in fitline("upload", HOUSES, "--name", "cli-uploaded", "--if-name-free", code=1).stderr
    assert fitline.json("append", "cli-uploaded", HOUSES)["n_rows"] == 400


def test_history_shows_the_alphas_that_were_tried(fitline, client):
    model = fitline.json("fit", HOUSES, "-t", "price", "--alpha", "cv")["id"]
    path = client.get(f"/models/{model}/history").json()["path"]
    header, *lines = fitline("history", model).stdout.split("\n\n")[0].splitlines()
    assert header.split()[0] == "ALPHA"
    assert [float(line.split()[0]) for line in lines] == pytest.approx(path["alpha"], rel=1e-5)


def test_a_classifier_is_scored_by_its_own_measures(fitline, client):
    model = fitline.json("fit", HOUSES, "--formula", "I(rooms > 3) ~ price", "--family", "binomial")["id"]
    shown = dict(zip(*map(str.split, fitline("evaluate", model, HOUSES).stdout.splitlines()), strict=True))
    expected = client.get(f"/models/{model}/metrics").json()["train"]
    for name in ("loss", "auc", "accuracy"):
        assert float(shown[name.upper()]) == pytest.approx(expected[name], rel=1e-3)


def test_residuals_go_to_a_file_of_the_format_that_its_name_says(fitline, prices, reference):
    fitline("residuals", prices["id"], "-o", "residuals.arrow")
    table = pa.ipc.open_stream((fitline.folder / "residuals.arrow").read_bytes()).read_all()
    assert table["residual"].to_pylist() == pytest.approx(reference.resid.tolist())


def test_a_promotion_takes_the_flags_that_its_file_needs(fitline):
    better = fitline.json("fit", HOUSES, "-t", "price")
    fitline("fit", HOUSES, "-t", "price", "-f", "rooms", "--name", "cli-promoted")
    pd.read_csv(HOUSES).to_csv(fitline.folder / "rows.csv", sep="~", index=False)
    promotion = ["models", better["id"], "--give-name", "cli-promoted", "--if-better-on", "rows.csv"]
    assert "cli-promoted" in fitline.json(*promotion, "--separator", "~")["names"]
