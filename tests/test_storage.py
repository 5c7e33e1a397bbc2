"""Saved models: what comes back, what stays out of the file, and the files of each format version."""

import json
import pickle
import sys
import warnings
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import DATA, assert_allclose, assert_close

import jaxglmm as jg
from jaxglmm import loading as results
from jaxglmm.io.storage import files, links, migrations
from jaxglmm.io.storage.kinds import Entry
from jaxglmm.model.inputs import check_likelihood

SAVED = DATA / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")


def cloglog(eta):
    return 1 - jnp.exp(-jnp.exp(eta))


@cache
def patients():
    rng, n = np.random.default_rng(3), 120
    data = pd.DataFrame(
        {"x": rng.normal(3, 1, n), "arm": rng.choice(list("ab"), n), "o": rng.normal(0, 0.1, n)}
    )
    data["site"], data["ward"], data["tries"] = np.arange(n) % 4, np.arange(n) % 12, rng.integers(2, 6, n)
    data["y"] = np.where(rng.logistic(size=n) < data.x - 3, "sick", "healthy")
    data["wins"] = rng.binomial(data.tries, expit(data.x - 3))
    data["z"] = (
        data.x + rng.normal(size=n) + rng.normal(size=12)[data.ward] + 2 * rng.normal(size=4)[data.site]
    )
    data.loc[5, "x"] = np.nan
    return data.set_axis(pd.Index([f"patient-{k}" for k in range(n)], name="who"))


@cache
def arrays():
    data = patients().dropna()
    return np.column_stack([np.ones(len(data)), data.x, data.o]), (data.y == "sick").to_numpy(), data


def glm(formula="y ~ x + arm", **options):
    return jg.glm(formula, patients(), **options)


MODELS = {
    "glm": lambda: glm("y ~ scale(x) + arm"),
    "trials": lambda: glm("cbind(wins, tries - wins) ~ x + arm", offset="o"),
    "gaussian": lambda: glm("z ~ x + arm", family="gaussian", weights=patients().tries.to_numpy()),
    "firth": lambda: glm(firth=True),
    "robust": lambda: glm().robust(cluster=patients().ward),
    "separated": lambda: glm("I(x > 3) ~ x + arm"),
    "aliased": lambda: glm("y ~ x + I(2 * x)"),
    "richards": lambda: glm(link=jg.links.richards(1.4)),
    "custom": lambda: glm(link=cloglog),
    "batch": lambda: jg.fit_glm(arrays()[0], np.stack([arrays()[1], ~arrays()[1], arrays()[1] | True])),
    "mixed": lambda: jg.glmm("z ~ x + arm + (1 | site) + (1 | ward)", patients(), "gaussian"),
}


@cache
def fitted(name):
    return MODELS[name]()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(fit, path, rows=False, link=None, family=None):
    fit.save(path, rows=rows)
    return jg.load(path, link, family)


def same(a, b):
    np.testing.assert_array_equal(np.asarray(a), np.asarray(b))


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_predicts_and_prints_identically(name, rows, path):
    fit, link = fitted(name), cloglog if name == "custom" else None
    new, loaded = arrays()[0] if fit._estimates.batched else patients(), reloaded(fit, path, rows, link)
    same(loaded.predict(new), fit.predict(new))
    got, want = (np.asarray(f.predict(new, se=True, random="zero")) for f in (loaded, fit))
    assert_allclose(got, want, rtol=1e-12, equal_nan=True)
    assert name in ("separated", "batch") or np.isnan(want).mean() < 0.01  # one row has no x
    assert str(loaded.summary()) == str(fit.summary())
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame())
    text = path.read_text()
    json.loads(text, parse_constant=pytest.fail)
    loaded.save(path, rows=rows)
    assert path.read_text() == text
    if rows:
        pd.testing.assert_frame_equal(loaded.to_frame(of="rows"), fit.to_frame(of="rows"))
        assert_close(loaded.refit().loglik, fit.refit().loglik, 1e-12)


@pytest.mark.parametrize("name", ["glm", "robust", "mixed"])
def test_rows_stay_out_unless_asked_for(name, path):
    loaded, value = reloaded(fitted(name), path), repr(float(patients().x.iloc[7]))
    assert "patient" not in path.read_text() and value not in path.read_text()
    for needs_rows in (loaded.residuals, loaded.predict, loaded.refit, lambda: loaded.save(path, rows=True)):
        with pytest.raises(ValueError, match="rows=True"):
            needs_rows()
    fitted(name).save(path, rows=True)
    assert "patient-7" in path.read_text() and value in path.read_text()


def test_what_a_fit_knew_of_its_rows_still_guards_it(path):
    X, _, data = arrays()
    loaded = reloaded(jg.fit_glm(X, data.wins, trials=data.tries, offset=data.o), path)
    with pytest.raises(ValueError, match="offset="):
        loaded.predict(X)
    with pytest.raises(ValueError, match="trials="):
        loaded.simulate(data=X, offset=0)
    loaded = reloaded(jg.glm("y ~ x + twice", data.assign(twice=2 * data.x)), path)
    with pytest.warns(UserWarning, match="1 predictions depend on twice"):
        loaded.predict({"x": [1, 1], "twice": [2, 3]})
    loaded = reloaded(fitted("mixed"), path)
    pd.testing.assert_frame_equal(loaded.to_frame(of="random"), fitted("mixed").to_frame(of="random"))
    with pytest.raises(ValueError, match='random="zero"'):
        loaded.predict(data, se=True)


def test_with_rows_a_fit_can_do_everything(path):
    fit = glm("y ~ x + arm", offset=patients().o.to_numpy())
    loaded = reloaded(fit, path, rows=True)
    pd.testing.assert_frame_equal(loaded.marginal_effects(), fit.marginal_effects())
    same(loaded.robust(cluster=patients().ward.to_numpy()).se, fit.robust(cluster=patients().ward).se)
    assert jg.compare([fit, loaded]).delta.tolist() == [0, 0]
    same(reloaded(fitted("robust"), path, True).robust("HC0").se, glm().robust("HC0").se)
    same(reloaded(fitted("batch"), path)[1].coef, fitted("batch").coef[1])


def test_slopes_survive_a_change_of_the_kernels_scaling(path):
    """The file's scaling is not the one that its rows would give, as in a member of a weighted batch."""
    stored = json.loads((SAVED / "slopes.json").read_text())
    fit, (factor,) = jg.load(SAVED / "slopes.json"), stored["random"]
    factor["scaling"], factor["triangle"] = (
        np.multiply(factor["scaling"], [2, -4]),
        np.array(factor["triangle"]),
    )
    factor["triangle"] /= [[2], [-4]]
    units = np.array([1, 1, 2, -4, -4, 1])
    stored["covariance"] = (np.array(stored["covariance"]) / units / units[:, None]).tolist()
    factor |= {name: factor[name].tolist() for name in ("scaling", "triangle")}
    files.write(path, {name: value for name, value in stored.items() if name != "checksum"})
    loaded = jg.load(path)
    assert_close(loaded.predict(), fit.predict(), 1e-10)
    assert_close(*(f.predict(se=True, random="average") for f in (loaded, fit)), 1e-8)


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(12) * 10**17,
        np.arange(12) / 3,
        np.array(list("abcdefghijkñ")),
        pd.date_range("2020", periods=12).to_numpy(),
        pd.date_range("2020", periods=12).date,
    ],
)
def test_group_labels_keep_their_type(labels, path):
    X, _, data = arrays()
    groups = [data.site, labels[data.ward]]
    fit = jg.fit_glmm(X, data.z, groups, family="gaussian")
    same(reloaded(fit, path).predict(X, groups=groups), fit.predict(X, groups=groups))


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=120, tz="UTC"),
        pd.MultiIndex.from_product([range(60), ["a", "b"]], names=["n", None]),
    ],
)
def test_row_labels_keep_their_type(index, path):
    fit = jg.glm("y ~ x + arm", patients().set_axis(index))
    loaded = reloaded(fit, path, rows=True)
    assert (
        loaded.fitted.index.tolist() == fit.fitted.index.tolist()
        and loaded.fitted.index.names == fit.fitted.index.names
    )


@pytest.mark.parametrize("link", [*jg.links.BUILTIN.values(), *(f() for f in jg.links.PARAMETRIC.values())])
def test_a_built_in_link_given_as_an_object_is_stored_by_name(link):
    assert jg.links.resolve(link) == link
    stored = links.LINK.write(check_likelihood("binomial", link).link)
    assert stored["name"] == link.name and stored["probes"] is None


def test_a_custom_link_cannot_pass_for_a_built_in_one(path):
    glm(link=jg.Link(cloglog, "probit")).save(path)
    with pytest.raises(ValueError, match="custom link"):
        jg.load(path)


def test_a_custom_link_is_checked(path):
    fitted("custom").save(path)
    with pytest.raises(ValueError, match=r"custom link.*link="):
        jg.load(path)
    for wrong in ("logit", lambda eta: cloglog(1.0001 * eta), jg.links.richards()):
        with pytest.raises(ValueError, match="passed"):
            jg.load(path, wrong)
    new = patients().dropna()
    assert_close(jg.load(path, "cloglog").predict(new), fitted("custom").predict(new), 1e-12)
    fitted("richards").save(path)
    assert repr(jg.load(path, jg.links.richards(1.4))._estimates.likelihood.link) == "richards(m=1.4)"
    for wrong in (jg.links.richards(2), "probit"):
        with pytest.raises(ValueError, match="passed"):
            jg.load(path, wrong)


def student(y, mean, sigma, nu):
    return jax.scipy.stats.t.logpdf(y, nu, mean, sigma)


def student_family(density=student, **changes):
    parameters = {"sigma": (1.0, 0, None), "nu": (5.0, 1, 60)}
    described = {"link": lambda eta: 2 * eta, "parameters": parameters, "support": "real", "name": "student"}
    return jg.Family(density, **described | changes)


@cache
def of_student(name):
    X, _, data = arrays()
    noisy = data.assign(z=data.z + np.random.default_rng(0).standard_t(2, len(data)))
    both = np.stack([noisy.z, noisy.z + data.x])
    return {
        "glm": lambda: jg.glm("z ~ x + o", noisy, student_family()),
        "batch": lambda: jg.fit_glm(X, both, family=student_family()),
        "mixed": lambda: jg.glmm("z ~ x + (1 | ward)", noisy, student_family(), n_agq=1),
        "stepwise": lambda: jg.stepwise("z ~ x + o", noisy, student_family()),
        "selections": lambda: jg.fit_stepwise(X, both, family=student_family()),
    }[name]()


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "glm",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("batch", "mixed", "stepwise", "selections")
        ),
    ],
)
def test_a_users_family_comes_back_with_its_own_link(name, rows, path):
    fit = of_student(name)
    loaded = reloaded(fit, path, rows, family=student_family())
    new = arrays()[0] if name in ("batch", "selections") else patients()
    same(loaded.predict(new), fit.predict(new))
    assert str(loaded.summary()) == str(fit.summary())
    text = path.read_text()
    loaded.save(path, rows=rows)
    assert path.read_text() == text
    if name != "selections":
        for parameter in ("sigma", "nu"):
            same(loaded.family_params[parameter], fit.family_params[parameter])
            same(loaded.family_se[parameter], fit.family_se[parameter])
    if rows and name != "selections":
        assert_close(loaded.refit().loglik, fit.loglik, 1e-9)


@pytest.mark.parametrize(
    ("family", "words"),
    [
        (None, r"custom family \(student\).*family="),
        ("gaussian", "custom family"),
        (
            student_family(lambda y, mean, sigma, nu: student(y, mean, sigma, nu + 0.01)),
            "at y = .*nu = 5 its",
        ),
        (student_family(lambda y, mean, sigma, nu: student(y, mean, sigma**2, nu)), "at y = .*sigma = 1.7"),
        (student_family(parameters={"sigma": (1.0, 0, None), "nu": (5.0, 1, 99)}), "bounds.*60.*99"),
        (student_family(support="positive"), "support"),
        (student_family(link="identity"), "custom link.*link="),
        (student_family(link=lambda eta: 3 * eta), "at eta = "),
    ],
    ids=range(8),
)
def test_another_family_is_refused(family, words, path):
    with pytest.raises(ValueError, match=words):
        reloaded(of_student("glm"), path, family=family)


def test_a_family_may_list_its_parameters_otherwise(path):
    fit = of_student("glm")
    other = student_family(parameters={"nu": (9.0, 1, 60), "sigma": (3.0, 0, None)}, link="identity")
    assert reloaded(fit, path, link=lambda eta: eta + eta, family=other).family_params == fit.family_params
    assert reloaded(fitted("glm"), path, family="binomial").family == "binomial"
    with pytest.raises(ValueError, match="built-in binomial"):
        jg.load(path, family=other)


def bent(eta, bend):
    return jax.nn.sigmoid(eta + bend["height"] @ jnp.tanh(bend["slope"] * eta))


BEND = {"height": np.array([0.1, 0.3]), "slope": np.array([1.0, 2.0])}
BENT = jg.Link(bent, "bent", {"bend": BEND})


def test_a_links_held_pytree_comes_back_for_each_member(path):
    X, y, _ = arrays()
    link = BENT.fix(bend={name: np.stack([part, 2 * part]) for name, part in BEND.items()})
    fit = jg.fit_glm(X, y, link=link)
    for passed in (BENT, link):
        same(reloaded(fit, path, link=passed).predict(X), fit.predict(X))
    longer = jg.Link(bent, parameters={"bend": {name: np.ones(3) for name in BEND}})
    swapped = jg.Link(lambda eta, bend: bent(eta, bend | {"slope": bend["slope"][::-1]}), "b", {"bend": BEND})
    for wrong, words in ((BENT.fix(bend=BEND), "holds bend"), (longer, r"\[2\].*\[3\]"), (swapped, "at eta")):
        with pytest.raises(ValueError, match=words):
            jg.load(path, wrong)


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.slow
def test_a_links_estimated_array_comes_back(rows, path):
    link = jg.Link(lambda eta, w: bent(eta, BEND | {"height": w}), parameters={"w": (np.zeros(2), -0.3, 3)})
    fit = glm("cbind(wins, tries - wins) ~ x + arm", link=link, n_starts=1)
    loaded = reloaded(fit, path, rows, link)
    assert loaded.link_params["w"].shape == (2,)
    same(loaded.link_params["w"], fit.link_params["w"])
    same(loaded.link_se["w"], fit.link_se["w"])
    same(loaded.predict(patients()), fit.predict(patients()))


@pytest.mark.parametrize("name", ["glm", "gaussian", "mixed"])
def test_params_need_no_rows_but_the_model_does(name, path):
    fit = fitted(name)
    loaded = reloaded(fit, path)
    jax.tree.map(same, loaded.params, fit.params)
    with jax.enable_x64():
        with pytest.raises(ValueError, match="rows=True"):
            loaded.model.loglik(loaded.params)
        loaded = reloaded(fit, path, rows=True)
        assert_close(loaded.model.loglik(loaded.params), fit.loglik, 1e-9)


def test_only_a_model_is_replaced_unasked(path):
    fit = fitted("glm")
    fit.save(path)
    path.chmod(0o600)
    fit.save(str(path))
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(ValueError, match="exists"):
        fit.save(path, overwrite=False)
    path.write_text('{"my": "notes"}')
    with pytest.raises(ValueError, match="not a jaxglmm model"):
        fit.save(path)
    assert path.read_text() == '{"my": "notes"}'
    same(fit.save(path, overwrite=True) or jg.load(path).coef, fit.coef)
    for bad, words in (
        (path.parent, "plain file"),
        (path.parent / "none" / "m.json", "no folder"),
        (3, "path"),
    ):
        with pytest.raises(ValueError, match=words):
            fit.save(bad, overwrite=True)


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    fitted("glm").save(path)
    before = path.read_bytes()
    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fitted("firth").save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


EXPECTED = json.loads((SAVED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["predictions"])
@pytest.mark.parametrize(
    ("version", "folder"), [(1, SAVED), (2, SAVED / "version2"), (3, SAVED / "version3")]
)
def test_files_of_each_version_keep_their_meaning(version, folder, name, path):
    loaded, original = jg.load(folder / f"{name}.json"), json.loads((folder / f"{name}.json").read_text())
    expected = json.loads((folder / "expected.json").read_text())
    new = np.array(EXPECTED["X"]) if name == "selections" else pd.DataFrame(EXPECTED["data"])
    assert original["version"] == version
    assert_close(loaded.predict(new), expected["predictions"][name], 1e-12)
    again = reloaded(loaded, path, rows=original["rows"] is not None)
    same(again.predict(new), loaded.predict(new))
    assert type(again) is type(loaded) and str(again.summary()) == str(loaded.summary())
    pd.testing.assert_frame_equal(again.to_frame(), loaded.to_frame())


VARIANTS = SAVED / "version2" / "variants"
OF_VARIANTS = json.loads((VARIANTS / "expected.json").read_text())
POWER = jg.Link(lambda eta, m: jnp.exp(-m * jnp.logaddexp(0, -eta)), "power", {"m": (1.0, 0.1, 10)})


@pytest.mark.parametrize("suffix", ["", "_rows"])
@pytest.mark.parametrize("name", [name for name in OF_VARIANTS if name != "data"])
def test_version_2_files_of_every_variant_open_whole(name, suffix, path):
    link = POWER if name == "custom" else None
    loaded = jg.load(VARIANTS / f"{name}{suffix}.json", link)
    data = pd.DataFrame(OF_VARIANTS["data"])
    X = np.column_stack([np.ones(4), data.x, data.w])
    new = {"selections": X, "batch": X, "mixed_batch": X, "lasso_batch": X[:, 1:]}.get(name, data)
    groups = {"groups": data.ward.to_numpy()} if name == "mixed_batch" else {}
    for fit in (loaded, reloaded(loaded, path, bool(suffix), link)):
        assert_close(fit.predict(new, **groups), OF_VARIANTS[name]["predictions"], 1e-12)
        for column, values in OF_VARIANTS[name]["table"].items():
            assert_allclose(fit.to_frame()[column], values, rtol=1e-6, equal_nan=True)
    assert json.loads(path.read_text())["version"] == 3


def test_each_member_keeps_its_own_kind_of_test(path):
    rng = np.random.default_rng(2)
    groups = np.arange(400) % 100
    y = rng.normal(size=400) + rng.normal(size=100)[groups]
    weights = np.stack([np.ones(400), groups < 10])
    fit = jg.fit_glmm(np.ones((400, 1)), y, groups, family="gaussian", weights=weights)
    loaded = reloaded(fit, path)
    assert json.loads(path.read_text())["training"]["few_groups"] == [False, True]
    assert np.isfinite(loaded.df[:, 0]).tolist() == [False, True]
    same(loaded[1].pvalues, fit.pvalues[1])


def test_a_version_2_batch_shares_its_flag_of_few_groups():
    stored = files.read(VARIANTS / "mixed_batch.json")
    assert stored.value["training"]["few_groups"] is True
    assert migrations.upgraded(stored).value["training"]["few_groups"] == [True, True]


def test_a_version_1_file_without_rows_keeps_the_tests_that_it_was_saved_with():
    loaded = jg.load(SAVED / "glmm.json")
    assert loaded.df.tolist() == [11, 105, 105] and "between-within" in loaded.summary()
    assert loaded.contrast("(Intercept) + x").table.df.item() == 11
    assert loaded.test_se.equals(loaded.se)


def test_version_1_files_keep_what_was_aliased_or_undetermined():
    aliased, separated = (jg.load(SAVED / f"{name}.json") for name in ("aliased", "separated"))
    with pytest.warns(UserWarning, match="1 predictions depend on twice"):
        assert aliased.predict({"x": [1, 1], "twice": [2, 3]}).isna().tolist() == [False, True]
    assert np.isfinite(aliased.contrast("x + 2*twice").p_value)
    assert separated.diverging.all() and np.isnan(separated.coef.iloc[0]) and separated.coef["x"] == np.inf
    assert separated.predict({"x": [-1, 1]}).tolist() == [0, 1]


def test_the_documented_entries_are_enough_to_predict():
    stored, new = json.loads((SAVED / "glmm.json").read_text()), pd.DataFrame(EXPECTED["data"])
    (factor,), (coef,) = stored["random"], stored["coefficients"]
    modes = dict(zip(factor["levels"], np.ravel(factor["modes"]), strict=True))
    eta = coef[0] + coef[1] * new.x + coef[2] * (new.arm == "b") + new.ward.map(str).map(modes)
    assert_close(expit(eta), EXPECTED["predictions"]["glmm"], 1e-12)


def test_the_summary_explains_effects_that_reach_the_edge():
    stored = json.loads((SAVED / "glmm.json").read_text())
    stored["link"]["name"], stored["status"], stored["fitting"]["nodes"] = "log", ["boundary"], [1]
    text = " ".join(results.from_json(Entry(stored), None).summary().split())
    assert "quadrature cannot check the Laplace approximation" in text
    assert "do not apply" not in text and "log-likelihood is quadrature's" not in text


def test_a_lasso_keeps_its_folds_only_with_the_rows(path):
    fit = jg.load(SAVED / "lasso.json")
    loaded = reloaded(fit, path)
    assert loaded.folds is None and loaded.nobs == np.count_nonzero(fit.folds) == 119
    assert str(loaded.summary()) == str(fit.summary()) and loaded.lambda_1se == fit.lambda_1se


GOOD = (SAVED / "glm.json").read_bytes()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (GOOD[: len(GOOD) // 2], "truncated"),
        (GOOD.replace(b'"version":1', b'"version":4'), "newer jaxglmm"),
        (GOOD.replace(b'"nobs":[119]', b'"nobs":[118]'), "changed after it was saved"),
        (GOOD.replace(b'"nobs":[119]', b'"nobs":[NaN]'), "changed after it was saved"),
        (b"y,x\n1,2\n", "not a jaxglmm model"),
        (b'{"format": "other"}', "not a jaxglmm model"),
        (b'{"a":' * 100_000, "not a jaxglmm model"),
        (pickle.dumps({"format": "jaxglmm model"}), "not a jaxglmm model"),
    ],
    ids=range(9),
)
def test_bad_files_are_named(content, words, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"model.json.*{words}"):
        jg.load(path)


def test_a_change_of_layout_is_no_damage(path):
    path.write_text(json.dumps(json.loads(GOOD), indent=2, sort_keys=True), "utf-8-sig", newline="\r\n")
    same(jg.load(path).coef, jg.load(SAVED / "glm.json").coef)


def test_a_formula_in_a_file_runs_no_code(path):
    stored, made = json.loads(GOOD), path.parent / "made"
    del stored["checksum"]
    stored["design"]["formula"] = f"y ~ I(open({str(made)!r}, 'w'))"
    files.write(path, stored)
    with pytest.raises(ValueError, match="open"):
        jg.load(path)
    assert not made.exists()


def test_damaged_bytes_are_refused(path):
    rng = np.random.default_rng(0)
    for at in rng.integers(len(GOOD) - 2, size=200):
        other = b"\xff" if at % 2 else b"x" if GOOD[at : at + 1] != b"x" else b"y"
        path.write_bytes(GOOD[:at] + (other + GOOD[at + 1 :]) * int(rng.integers(2)))
        with pytest.raises(ValueError, match="Cannot load"):
            jg.load(path)


ODD = [None, True, -1, 0, 2, 10**400, 1e308, "", "text", [], [[]], [1, "a"], [[[None]]], {}, {"date": 1}]


def damage(node, rng):
    """Replace, drop or repeat one entry at a random depth."""
    key = list(node)[rng.integers(len(node))] if isinstance(node, dict) else rng.integers(len(node))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.75:
        damage(node[key], rng)
    elif (choice := rng.random()) < 0.15:
        del node[key]
    elif choice < 0.3 and isinstance(node, list):
        node.append(node[key])
    else:
        node[key] = ODD[rng.integers(len(ODD))]


@pytest.mark.parametrize("name", EXPECTED["predictions"])
@pytest.mark.parametrize("folder", ["", "version2", "version3"])
def test_damaged_entries_are_refused_even_with_a_good_checksum(folder, name):
    rng, text, refused = np.random.default_rng(1), (SAVED / folder / f"{name}.json").read_text(), 0
    for _ in range(200):
        damage(stored := json.loads(text), rng)
        try:
            with warnings.catch_warnings(action="error"):
                results.from_json(Entry(stored), None)
        except ValueError as error:
            assert type(error) is ValueError and str(error).endswith((".", "?"))
            refused += 1
    assert refused > 100
