import re
import subprocess
import sys

import numpy as np
import pytest

from explorer import settings
from explorer.errors import ExplorerError
from explorer.probes import queries
from explorer.store import views
from explorer.store.folder import Store
from explorer.store.tables import TABLES


def test_scores_join_their_prompts_and_equal_activations_times_directions(tiny_store, tiny_run):
    found = views.query(
        tiny_store,
        f"""
        SELECT score, list_dot_product(a.vector, d.vector) AS recomputed
        FROM scores s
        JOIN prompts USING (run, position)
        JOIN directions d USING (run, protocol, strategy, layer)
        JOIN activations a USING (protocol, layer, digest)
        WHERE run = '{tiny_run.id}' AND a.model = s.model AND s.split = 'evaluation'
            AND protocol = 'lt/chat' AND strategy = 'fisher' AND layer = 2
        ORDER BY position""",
    )
    stored = queries.scores(tiny_run, queries.Probe("lt/chat", "fisher", 2))["score"]
    np.testing.assert_allclose(found["score"], stored)
    np.testing.assert_allclose(found["recomputed"], stored, atol=1e-4)


def test_every_view_opens_on_an_empty_store_and_is_documented(tmp_path):
    names = ["runs", "activations", *TABLES]
    counts = " UNION ALL ".join(f"SELECT count(*) AS n FROM {name}" for name in names)
    assert views.query(Store(tmp_path, example=None), counts)["n"].tolist() == [0] * len(names)
    manual = (settings.APP_FOLDER / "docs/store.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_a_count_is_a_whole_number(tmp_path):
    sql = "SELECT count_if(n > 0) AS count, avg(n) AS mean, 1e30::HUGEINT FROM range(3) t(n)"
    count, mean, huge = views.query(Store(tmp_path, example=None), sql).astype(str).iloc[0]
    assert (count, mean, huge) == ("2", "1.0", "1e+30")


@pytest.mark.parametrize("sql", ["SELEC 1", "FROM nowhere", "COPY runs TO '{folder}/out.csv'"])
def test_a_bad_query_gives_one_line_and_writes_nothing(tmp_path, sql):
    with pytest.raises(ExplorerError, match=r"\A[^\n]+\Z"):
        views.query(Store(tmp_path, example=None), sql.format(folder=tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_a_front_end_knows_every_table_that_any_module_declares():
    package = settings.APP_FOLDER / "explorer"
    sources = "".join(path.read_text("utf-8") for path in package.rglob("*.py"))
    script = "import explorer.features, explorer.store.tables as t; print(*t.TABLES)"
    known = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(known) >= set(re.findall(r'= declare\(\s*"(\w+)"', sources)) > {"shield_switch"}
