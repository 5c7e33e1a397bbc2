"""The command line, mostly in this process, on one small table."""

import csv
import errno
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DATA, assert_close, reference

import jaxglmm as jg
from jaxglmm.cli import main
from jaxglmm.runtime import cache

FORMULA = "binary ~ x + z"
FIT = ("fit", "data.csv", FORMULA)
MIXED = "positive ~ x + (1 | site)"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(DATA / "glm.csv")
    table["site"] = np.resize(["01", "1", "02", "<b>", "=2+3", "Zürich"], len(table))
    table["positive"] += np.arange(len(table)) % 6
    table.to_csv("data.csv", index=False)
    return table


@pytest.fixture
def run(data, capsys, monkeypatch):
    monkeypatch.setattr(cache, "enable_cache", lambda: None)  # it would outlast the test

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return call


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def printed_table(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_a_fit_agrees_with_r(run):
    want = reference("engine")["glms"][0]
    options = "--link", "cloglog", "--weights", "w", "--offset", "o", "--format", "json"
    tables = strict(run(*FIT, *options).out)["tables"]
    assert_close([row["estimate"] for row in tables["coefficients"]], want["coef"], 1e-6)
    assert_close([row["se"] for row in tables["coefficients"]], want["se"], 1e-6)
    assert_close(tables["model"][0]["loglik"], want["loglik"], 1e-9)


def test_text_and_csv(run, data):
    fit = jg.glm(FORMULA, data)
    assert run(*FIT) == (f"{fit.summary()}\n", "")
    assert_close(
        printed_table(run(*FIT, "--format", "csv", "--level", "0.5")).lower, fit.confint(0.5).lower, 1e-12
    )
    limits = printed_table(run(*FIT, "--intervals", "wald", "--format", "csv", "--table", "intervals"))
    assert_close(limits.upper, fit.confint().upper, 1e-12)


def test_a_troubled_fit_warns_in_one_line_and_its_json_is_strict(run, data):
    data.assign(binary=data.x > 0.5, z=data.x).to_csv("data.csv", index=False)
    printed = run(*FIT, "--format", "json")
    assert re.fullmatch(r"warning: Separation.*pass --firth for.*\n", printed.err)
    document = strict(printed.out)
    assert [row["estimate"] for row in document["tables"]["coefficients"]] == ["-Infinity", "Infinity", None]
    assert document["warnings"] == [printed.err.removeprefix("warning: ").strip()]


def test_the_report_stands_alone_and_labels_stay_text(run, data):
    data.assign(z=np.where(data.z > 0, "<i>Zürich", "<a")).to_csv("data.csv", index=False)
    run(*FIT, "-o", "new/report.html")
    page = Path("new/report.html").read_text("utf-8")
    assert "z&lt;i&gt;Zürich" in page and "<i>" not in page
    assert re.findall(r'(?:src|href)="(.{22})', page) == ["data:image/png;base64,"] * 4


def test_a_mixed_model_is_saved_and_predicts(run, data):
    run(
        "fit",
        "data.csv",
        MIXED,
        "--family",
        "gaussian",
        "--reml",
        "--rows",
        "--save",
        "model.json",
        "-o",
        "all",
    )
    fit = jg.glmm(MIXED, data, "gaussian", reml=True)
    assert_close(pd.read_csv("all/parameters.csv").estimate, fit.parameters, 1e-9)
    assert "'=2+3" in pd.read_csv("all/random_effects.csv").level.tolist()
    assert Path("all/random_effects.png").read_bytes().startswith(b"\x89PNG")

    # Read alone, 01 would be the number 1, which is another site.
    Path("new.csv").write_text("ID,X,Site\n007,0.5,01\n008,,01\n009,0.5,02\n")
    printed = run("predict", "model.json", "new.csv", "--se", "--keep", "id", "--format", "csv")
    want = fit.predict(pd.DataFrame({"x": [0.5, None, 0.5], "site": ["01", "01", "02"]}), se=True)
    got = printed_table(printed)[["prediction", "se", "lower", "upper"]]
    assert_close(got, want, 1e-9, missing=np.array([[False], [True], [False]]))
    assert [row[:2] for row in csv.reader(printed.out.splitlines())][:2] == [["row", "id"], ["1", "007"]]

    Path("new.csv").write_text("x,site\n0,Bern\n")
    assert "Pass --allow-new-groups to" in run("predict", "model.json", "new.csv", status=1).err
    printed = run("predict", "model.json", "new.csv", "--allow-new-groups", "--format", "csv")
    assert_close(printed_table(printed).prediction, fit.coef[:1], 1e-9)


def test_a_name_finds_its_column_in_another_case_unless_in_doubt(run, data):
    clean = run(*FIT)
    data.rename(columns=str.upper).to_csv("data.csv", index=False)
    assert run(*FIT) == clean
    data.assign(BINARY=1).rename(columns={"binary": "Binary"}).to_csv("data.csv", index=False)
    assert "no column 'binary'" in run(*FIT, status=1).err


def test_compare(run, data):
    formulas = ["binary ~ x + w", FORMULA]
    table = printed_table(run("compare", "data.csv", *formulas, "--by", "bic", "--format", "csv"))
    assert table.formula.tolist() == formulas[::-1]
    assert_close(table.bic, [jg.glm(formula, data).bic for formula in formulas[::-1]], 1e-12)


@pytest.mark.slow
def test_compare_ranks_families_too(run, data):
    families = "--family", "poisson", "--family", "negative_binomial", "--family", "poisson"
    table = printed_table(run("compare", "data.csv", "count ~ x", *families, "--format", "csv"))
    assert table.family.tolist() == ["negative_binomial", "poisson"]
    assert_close(table.aic, [jg.glm("count ~ x", data, family).aic for family in table.family], 1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*FIT, "--family", "poisson", "--family=gamma"), "--family takes one value.*'poisson' and 'gamma'"),
        ((*FIT, "--link", "logit", "--link", "probit"), "--link takes one value"),
        (("compare", "data.csv", FORMULA, "--sep", ",", "--sep", ";"), "--sep takes one value"),
        (("scan", "data.csv", FORMULA, "--stratify", "--no-stratify"), "--no-stratify, not both"),
        (("study", "lasso", "--seed", "1", "--seed", "2"), "--seed takes one value"),
    ],
)
def test_two_values_for_one_option_are_refused(run, arguments, message):
    assert re.search(message, run(*arguments, status=2).err)


def test_an_option_may_repeat_its_value(run):
    assert run(*FIT, "--family", "binomial", "--family", "binomial") == run(*FIT)


def test_an_output_that_fails_leaves_the_old_file(run, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    Path("out.json").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    assert run(*FIT, "--out", "out.json", "--overwrite", status=1).err == "error: out.json: No space left.\n"
    assert Path("out.json").read_text() == "old"


def test_resplit(run, data):
    options = "--method", "glm", "--comparator", "x", "--splits", "8", "--test", "30", "--seed", "3"
    table = printed_table(run("resplit", "data.csv", FORMULA, *options, "--format", "csv"))
    want = jg.resplit("binary", data, "x + z", "glm", comparators="x", splits=8, test=30, seed=3)
    assert_close(table[["auc", "error"]], want.means[["auc", "error"]], 1e-12)


def test_scan(run, data):
    table = printed_table(run("scan", "data.csv", FORMULA, "--grid", "m=1.1:2.3:0.3", "--format", "csv"))
    assert table.m.tolist() == [1.1, 1.4, 1.7, 2.0, 2.3]
    assert_close(table.loglik[3], jg.glm(FORMULA, data).loglik, 1e-8)


def test_reading_options_and_the_messages_that_name_them(run, data):
    clean = run(*FIT).out
    text = data.assign(z=data.z.map("{:.3f}".format)).to_csv(sep=":", index=False)
    Path("data.csv").write_text("Étude\n" + text + "-:1:1:1:1:1:1:a\n", "cp1252")
    assert "--encoding 'cp1252'" in run(*FIT, status=1).err
    options = "--encoding", "cp1252", "--sep", ":", "--header-row", "2", "--decimal", ".", "--missing", "-"
    assert run(*FIT, *options).out.replace(" (1 dropped for missing values)", "") == clean
    with pd.ExcelWriter("data.xlsx") as book:
        data[:3].to_excel(book, sheet_name="notes")
        data.to_excel(book, sheet_name="2024", index=False)
    assert "--sheet NAME" in run("fit", "data.xlsx", FORMULA, status=1).err
    assert run("fit", "data.xlsx", FORMULA, "--sheet", "2024").out == clean


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("fti",), 2, "Did you mean 'fit'"),
        (("fit", "data.csv"), 2, "FORMULA"),
        ((*FIT, "--famly", "poisson"), 2, "--family"),
        ((*FIT, "--format", "xml"), 2, "--format"),
        (("study", "lasso", "--splits", "0"), 2, "--splits"),
        (("fit", "absent.csv", FORMULA), 1, "absent.csv"),
        (("fit", "data.csv", "binary ~ cuont"), 1, "Did you mean 'count'"),
        (("fit", "data.csv", "binary ~ __import__('os')"), 1, "formula|function"),
        (("fit", "data.csv", "binary ~ log(x - 0.266)"), 1, "row 1 "),
        ((*FIT, "--link", "richards(k=2)"), 1, r"takes numbers for \(m\)"),
        ((*FIT, "--link", "richards(0.5)"), 1, "m >= 1"),
        ((*FIT, "--reml"), 1, "need random effects"),
        ((*FIT, "--level", "95"), 1, "--level must"),
        ((*FIT, "--table", "model"), 1, "--format csv"),
        ((*FIT, "--format", "csv", "--table", "x"), 1, "coefficients, model"),
        (("fit", "data.csv", "binary ~ x + (1 | site)", "--n-agq", "many"), 1, "--n-agq must"),
        (("resplit", "data.csv", FORMULA, "w ~ x"), 1, "same response"),
        (("resplit", "data.csv", FORMULA, "--bins", "x"), 1, "age=4"),
        (("scan", "data.csv", FORMULA, "--grid", "m=1:3:1e-12"), 1, "at most"),
        (("scan", "data.csv", FORMULA, "--grid", "m=1:3"), 1, "FROM:TO:STEP"),
        (("scan", "data.csv", FORMULA, "--link", "stukel(lower=0)"), 1, "add --grid upper="),
        ((*FIT, "--link", "logistic"), 1, "Choose logit, probit"),
        (("predict", "data.csv", "data.csv"), 1, "Cannot load"),
        (("study", "lasso", "--data", "data.csv"), 1, "not the BrEaST"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, status, message):
    printed = run(*arguments, status=status)
    assert not printed.out
    assert re.fullmatch(f"error: .*({message}).*\n", printed.err)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-o", "old.json"), "--overwrite"),
        (("--save", "old.json"), "--overwrite"),
        (("-o", "full"), "not empty"),
        (("-o", "dangling.csv"), "--overwrite"),
        (("-o", "data.csv", "--overwrite"), "the input"),
        (("-o", "alias.csv", "--overwrite"), "the input"),
        (("--save", "~/data.csv", "--overwrite"), "the input"),
        (("-o", ".", "--overwrite"), "the input"),
        (("-o", "a.json", "--save", "full/../a.json"), "another output"),
        (("-o", "new", "--save", "new/model.csv"), "another output"),
        (("--save", "full", "--overwrite"), "is a folder"),
        (("-o", "old.json/a.csv"), "not a folder"),
        (("-o", "a.xlsx"), "end its name"),
    ],
)
def test_outputs_are_checked_before_any_work(run, tmp_path, monkeypatch, options, message):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("full").mkdir()
    for name in ("old.json", "full/model.csv"):
        Path(name).write_text("kept")
    os.link("data.csv", "alias.csv")
    os.symlink("nowhere", "dangling.csv")
    assert message in run("fit", "data.csv", "not a formula", *options, status=1).err
    assert Path("old.json").read_text() == "kept"


def test_overwriting_when_asked(run):
    Path("old.json").write_text("old")
    run(*FIT, "-o", "old.json", "--overwrite")
    assert strict(Path("old.json").read_text())["tables"]["model"][0]["nobs"] == 120


@pytest.mark.parametrize(
    "command", ["", "fit", "compare", "resplit", "scan", "predict", "study", "study lasso"]
)
def test_help_has_examples(run, command):
    assert re.search(f"Examples?:\n +jaxglmm {command}", run(*command.split(), "--help").out)


def test_help_loads_no_heavy_library():
    code = "import sys, jaxglmm.cli; print({'jax', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_an_ascii_locale_a_closed_pipe_and_an_unusable_home(data, tmp_path):
    data.rename(columns={"x": "größe"}).to_csv("data.csv", index=False)
    command = [sys.executable, "-m", "jaxglmm", "fit", "data.csv", "binary ~ größe + z"]
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "HOME": str(tmp_path)}
    done = subprocess.run([*command, "-o", "fit.csv"], env=environment, capture_output=True, check=True)
    assert rb"gr\xf6\xdfe" in done.stdout and "größe" in Path("fit.csv").read_text("utf-8")
    assert any((tmp_path / ".cache" / "jaxglmm" / "compiled").iterdir())

    reader, writer = os.pipe()
    os.close(reader)
    environment["HOME"] = str(tmp_path / "data.csv")
    done = subprocess.run([*command, "-o", "fit.txt"], env=environment, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 0 and "größe" in Path("fit.txt").read_text("utf-8")
    assert re.fullmatch(rb"warning: Compiled code is not kept.*\nWrote fit.txt\n", done.stderr)


def test_a_model_saved_under_a_named_link_predicts(run, data):
    run(*FIT, "--link", "probit", "--save", "model.json")
    table = pd.read_csv(io.StringIO(run("predict", "model.json", "data.csv", "--format", "csv").out))
    assert_close(table.prediction, jg.glm(FORMULA, data, link="probit").predict(data), 1e-10)


def test_a_model_of_a_users_family_is_refused_in_one_line(run, data):
    family = jg.Family(lambda y, mean: -((y - mean) ** 2) / 2 - 0.5 * np.log(2 * np.pi), name="unit")
    jg.glm("count ~ x", data, family, n_starts=1).save("model.json")
    printed = run("predict", "model.json", "data.csv", status=1)
    assert re.fullmatch(r"error: .*custom family \(unit\).*\n", printed.err)
